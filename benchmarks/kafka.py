"""Workers on a local broker beside the embedded run, and the time from produce to alert."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from kafka import KafkaConsumer, TopicPartition

from benchmarks.commands import PYTHON
from dev.kafka.broker import Broker, BrokerError, fetch_jars
from pipeline.core.config import GolemConfig, load_config
from pipeline.runtime.engine.stores import open_store
from pipeline.sources.simulated import SimulatedChain
from pipeline.stream import Producer
from pipeline.stream.sender import Sender

CHAINS = (1, 10)  # each in a shard and an events partition of its own
BLOCKS = 700
WARM_UP_BLOCKS = 5  # the first alerts load code
LIVE_BLOCKS = 40
LIVE_PAUSE_SECONDS = 0.1
PATIENCE_SECONDS = 300
AN_ALERT_A_BLOCK = {
    "triage.alerts_per_day": 50_000,
    "triage.min_rarity": 0,
    "triage.repeat_seconds": 0,
}

Settings = Mapping[str, object]


def main() -> None:
    try:
        fetch_jars()
    except BrokerError as error:
        print(f"skipped: {error}")
        return
    with (
        tempfile.TemporaryDirectory() as scratch,
        Path(scratch, "broker.log").open("w") as log,
        Broker(Path(scratch, "broker"), heap="1g", output=log) as broker,
    ):

        def settings(name: str) -> Settings:
            store = {"store.data_dir": str(Path(scratch, name)), "store.shards": len(CHAINS)}
            kafka = {"brokers": broker.address, "prefix": name, "partitions": 2, "metrics": False}
            return store | {f"kafka.{key}": value for key, value in kafka.items()}

        # First, because it also compiles the kernels and warms the broker.
        delays = alert_delays({**settings("live"), **AN_ALERT_A_BLOCK})
        path = Path(scratch, "blocks.jsonl")
        total = write_blocks(path)
        runs = {"embedded": timed(settings("embedded"), total, [["ingest", str(path)]])}
        for name, count in (("one worker", 1), ("two workers", 2)):
            fill(load_config(flags=settings(f"workers{count}")), path)
            runs[name] = timed(settings(f"workers{count}"), total, [["worker"]] * count)
    print(f"{total:,} simulated transactions of {len(CHAINS)} chains; the broker shares the cores")
    print(f"{'':12} {'with start-up':>22} {'first commit to last':>24}")
    for name, rates in runs.items():
        pairs = zip(rates, runs["embedded"], strict=True)
        whole, steady = (f"{rate:,.0f} tx/s {rate / embedded:.2f}×" for rate, embedded in pairs)
        print(f"{name:12} {whole:>22} {steady:>24}")
    median, worst = statistics.median(delays) * 1000, max(delays) * 1000
    print(f"produce to alert, {len(delays)} blocks: median {median:.0f} ms, worst {worst:.0f} ms")


def write_blocks(path: Path) -> int:
    chains = [SimulatedChain(chain_id=chain_id).blocks(BLOCKS) for chain_id in CHAINS]
    total = 0
    with path.open("wb") as lines:
        for turn in zip(*chains, strict=True):
            lines.writelines(msgspec.json.encode(record) + b"\n" for record in turn)
            total += sum(len(record["receipts"]) for record in turn)
    return total


def fill(config: GolemConfig, path: Path) -> None:
    """Send the file's own bytes; `golem produce` would leave out the keys that Golem ignores."""
    with Sender(config.kafka) as sender, path.open("rb") as lines:
        sender.send_lines((CHAINS[n % len(CHAINS)], line[:-1]) for n, line in enumerate(lines))


@contextmanager
def running(
    settings: Settings, commands: list[list[str]]
) -> Iterator[list[subprocess.Popen[bytes]]]:
    variables = {f"GOLEM_{k.replace('.', '_').upper()}": str(v) for k, v in settings.items()}
    quiet = subprocess.DEVNULL
    processes = [
        subprocess.Popen(
            [PYTHON, "-m", "pipeline", *command],
            env=os.environ | variables,
            stdout=quiet,
            stderr=quiet,
        )
        for command in commands
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()


def stored_rows(config: GolemConfig) -> int:
    store = open_store(config)
    return sum(store.next_seq(shard) for shard in range(store.shards)) if store.exists else 0


def timed(settings: Settings, total: int, commands: list[list[str]]) -> tuple[float, float]:
    """Give the rate from the launch, and from the first commit, until the last row is stored."""
    config, started = load_config(flags=settings), time.perf_counter()
    with running(settings, commands) as processes:
        first_rows = wait_for_rows(config, 1, processes)
        first = time.perf_counter()
        wait_for_rows(config, total, processes)
        ended = time.perf_counter()
    return total / (ended - started), (total - first_rows) / (ended - first)


def wait_for_rows(config: GolemConfig, count: int, processes: list[subprocess.Popen[bytes]]) -> int:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (rows := stored_rows(config)) < count:
        if any(process.poll() for process in processes) or time.monotonic() > deadline:
            sys.exit(f"only {rows:,} of {count:,} rows were stored")
        time.sleep(0.05)
    return rows


def alert_delays(settings: Settings) -> list[float]:
    """Send blocks with an incident one at a time, and time each from `send` to its first alert."""
    config, chain = load_config(flags=settings), SimulatedChain()
    count = WARM_UP_BLOCKS + LIVE_BLOCKS
    history, live = list(chain.blocks(30)), list(chain.blocks(count, incidents_at=range(count)))
    delays = []
    with Producer(config=config) as producer, running(settings, [["worker"]]) as processes:
        producer.send(*history)
        wait_for_rows(config, sum(len(record["receipts"]) for record in history), processes)
        with closing(KafkaConsumer(bootstrap_servers=config.kafka.brokers)) as alerts:
            alerts.assign([TopicPartition(f"{config.kafka.prefix}.alerts", 0)])
            alerts.seek_to_beginning()
            for record in live:
                time.sleep(LIVE_PAUSE_SECONDS)
                sent = time.perf_counter()
                producer.send(record)
                wait_for_alert(alerts, int(record["block"]["number"], 16))
                delays.append(time.perf_counter() - sent)
    return delays[WARM_UP_BLOCKS:]


def wait_for_alert(alerts: KafkaConsumer, height: int) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for messages in alerts.poll(timeout_ms=1000).values():
            if any(json.loads(message.value)["block_number"] == height for message in messages):
                return
    sys.exit(f"block {height} raised no alert")
