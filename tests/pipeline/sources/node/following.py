"""Helpers for tests of the follower."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.config.rpc import RpcConfig

QUICK = {"backoff_seconds": 0.005, "poll_seconds": 0.02, "gap_retry_seconds": 0.05}


def follower(folder, **settings):
    return Grimoire(folder / "store", config=GolemConfig(rpc=RpcConfig(**QUICK | settings)))


def stored(grimoire):
    """(height, block hash, hash, log count) of every transaction."""
    query = (
        "SELECT block_number, block_hash, hash, log_count FROM transactions ORDER BY 1, tx_index"
    )
    return grimoire.store.sql(query).rows


def served(records):
    return [
        (int(r["block"]["number"], 16), r["block"]["hash"], x["transactionHash"], len(x["logs"]))
        for r in records
        for x in r["receipts"]
    ]


@contextmanager
def running(grimoire, url, **options):
    """Follow on a thread. Gives `wait(condition)`, for conditions on the latest report."""
    stop, reports = threading.Event(), []

    def wait(condition):
        deadline = time.monotonic() + 120
        while not (reports and condition(reports[-1])):
            assert not future.done(), future.result()
            assert time.monotonic() < deadline, reports[-1:]
            time.sleep(0.01)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(grimoire.follow, url, stop=stop, on_progress=reports.append, **options)
        try:
            yield wait
        finally:
            stop.set()
        future.result()
