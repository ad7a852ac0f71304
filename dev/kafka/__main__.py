"""Run a local Apache Kafka broker on loopback until interrupted."""

import argparse
import signal
import sys
from pathlib import Path

from dev.kafka.broker import CACHE, Broker, BrokerError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m dev.kafka", description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--folder", type=Path, help="where topics are kept (.cache/kafka/PORT)")
    arguments = parser.parse_args()
    folder = arguments.folder or CACHE / str(arguments.port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print("Starting Kafka; the first run fetches it with Maven.", flush=True)
        with Broker(folder, port=arguments.port, heap="1g") as broker:
            print(f"Kafka is ready on {broker.address}, with its topics in {folder}", flush=True)
            return broker.wait()
    except BrokerError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0


if __name__ == "__main__":
    sys.exit(main())
