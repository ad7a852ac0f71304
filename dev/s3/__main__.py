"""Run a local S3 server on loopback until interrupted."""

import argparse
import signal
import sys
from pathlib import Path

from dev.s3.server import CACHE, S3Server, S3ServerError, find_weed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m dev.s3", description=__doc__)
    parser.add_argument("--port", type=int, default=8333)
    parser.add_argument("--folder", type=Path, help="where buckets are kept (.cache/s3/PORT)")
    parser.add_argument("--fetch", action="store_true", help="only install the server")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print("Looking for SeaweedFS; the first run fetches it with micromamba.", flush=True)
        find_weed(fetch=True)
        if arguments.fetch:
            return 0
        return _serve(arguments.folder or CACHE / "s3" / str(arguments.port), arguments.port)
    except S3ServerError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0


def _serve(folder: Path, port: int) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "weed.log").open("w") as log, S3Server(folder, port=port, output=log) as server:
        bucket = server.make_bucket("golem")
        print(f"{bucket.url} is ready, with its objects and the server's log in {folder}")
        exports = (f"export {name}={value}" for name, value in bucket.variables.items())
        print(*exports, sep="\n", flush=True)
        return server.wait()


if __name__ == "__main__":
    sys.exit(main())
