"""What a bucket costs a worker: its rate, the time of a takeover, and the requests of a day.

The broker and the S3 server are real, and share the cores.
"""

import os
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import kafka
from dev.kafka.broker import Broker, BrokerError, fetch_jars
from dev.s3.server import S3Server, S3ServerError, find_weed
from pipeline.core.config import load_config
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.runtime.engine.stores import open_store
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain
from pipeline.stream import Producer
from storage.bucket.objects import Bucket

ROUNDS = 3
PACED_SECONDS, PACED_RATE = 120, 400  # one of 50 chains that have 20,000 transactions a second


def main() -> None:
    try:
        fetch_jars(), find_weed()
    except (BrokerError, S3ServerError) as error:
        print(f"skipped: {error}")
        return
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = stack.enter_context((scratch / "servers.log").open("w"))
        broker = stack.enter_context(Broker(scratch / "broker", heap="1g", output=log))
        bucket = stack.enter_context(S3Server(scratch / "s3", output=log)).make_bucket()
        os.environ |= bucket.variables
        path = scratch / "blocks.jsonl"
        total = kafka.write_blocks(path)

        def filled(name: str, *, shared: bool) -> kafka.Settings:
            settings = {
                "store.data_dir": str(scratch / name),
                "store.shards": len(kafka.CHAINS),
                "kafka.brokers": broker.address,
                "kafka.prefix": name,
                "kafka.partitions": 2,
                "kafka.metrics": False,
            } | ({"store.bucket": f"{bucket.url}/{name}"} if shared else {})
            kafka.fill(load_config(flags=settings), path)
            return settings

        runs: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
        for turn in range(2 * ROUNDS):
            settings = filled(f"run{turn}", shared=bool(turn % 2))
            runs[bool(turn % 2)].append(drained(settings, total))
        print(f"{total:,} simulated transactions, from launch to exit; the best of {ROUNDS}")
        for place, unit in enumerate(("second", "second of the worker's processor time")):
            alone, shared = (max(run[place] for run in runs[key]) for key in (False, True))
            print(f"a {unit}: {alone:,.0f}, with a bucket {shared:,.0f}, {shared / alone:.2f}×")
        print(f"takeover onto an empty disk: {takeover(settings, scratch, total)}", flush=True)
        requests_a_day(
            {"store.data_dir": str(scratch / "paced"), "store.bucket": f"{bucket.url}/paced"}
        )


def drained(settings: kafka.Settings, total: int) -> tuple[float, float]:
    """Give a worker's rate by the clock and by its processor time, with its last upload."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with kafka.running(settings, [["worker", "--until-idle", "0"]]) as (worker,):
        worker.wait()
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started
    kafka.wait_for_rows(load_config(flags=settings), total, [worker])
    return total / seconds, total / (sum(after[:2]) - sum(before[:2]))


def takeover(settings: kafka.Settings, scratch: Path, total: int) -> str:
    """Time a new host from its launch to its first commit: after a stop, and after a kill."""
    chain, seconds = SimulatedChain(chain_id=kafka.CHAINS[0], first_block=10**6), []
    for name in ("after-stop", "after-kill"):
        host = {**settings, "store.data_dir": str(scratch / name)}
        with Producer(config=load_config(flags=host)) as producer:
            producer.send(*chain.blocks(1))
        own = load_config(flags={"store.data_dir": host["store.data_dir"]})
        started = time.perf_counter()
        with kafka.running(host, [["worker"]]) as (worker,):
            while (rows := kafka.stored_rows(own)) <= total:
                kafka.wait_for_rows(own, rows + 1, [worker])
            seconds.append(time.perf_counter() - started)
            worker.kill()
        total = rows
    return "{:.1f} s after a stop, {:.1f} s after a kill".format(*seconds)


def requests_a_day(settings: kafka.Settings) -> None:
    """Count one shard's requests while it gets a block a second, and while it gets nothing."""
    counts: Counter[str] = Counter()

    def counted(name: str) -> Callable[..., Any]:
        request = getattr(Bucket, name)

        def counting(*args: Any) -> Any:
            counts[name] += 1
            counts["bytes"] += len(args[2]) if name in ("put", "create") else 0
            return request(*args)

        return counting

    blocks = SimulatedChain(transactions_per_block=PACED_RATE).blocks(PACED_SECONDS + 1)
    batches = [decode_objects([record], source="paced") for record in blocks]
    config = load_config(flags=settings)
    store = open_store(config, create=True)
    with ShardEngine(store, 0, config, runtime=None) as engine, ExitStack() as patches:
        engine.process(batches.pop(0))
        engine.writer.flush()
        for name in ("put", "create", "sizes", "get", "read"):
            patches.enter_context(patch.object(Bucket, name, counted(name)))
        for label, fed in ((f"{PACED_RATE} tx/s", batches), ("idle", [])):
            counts.clear()
            started = time.monotonic()
            for tick in range(4 * PACED_SECONDS):  # a worker looks at the journal as often
                engine.process(fed[tick // 4]) if fed and not tick % 4 else engine.apply_entries()
                time.sleep(max(started + (tick + 1) / 4 - time.monotonic(), 0))
            engine.writer.flush()
            scale = 86_400 / (time.monotonic() - started)
            day = Counter({name: round(count * scale) for name, count in counts.items()})
            print(
                f"a shard's day, {label}: {day['put'] + day['create']:,} writes, "
                f"{day['sizes']:,} listings, {day['get'] + day['read']:,} reads, "
                f"{day['bytes'] / 1e9:.1f} GB sent"
            )


if __name__ == "__main__":
    main()
