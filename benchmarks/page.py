"""How soon the page shows the queue and a transaction, in Chromium, while a writer runs."""

import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from benchmarks.commands import command, golem
from benchmarks.ingest import BLOCKS, write_laps
from pipeline import Grimoire
from pipeline.sources.simulated import SimulatedChain
from tests.browser import chromium, chromium_path

LOADS = 15


@contextmanager
def writer(store: Path) -> Iterator[None]:
    """Ingest a block of 150 transactions every second: twelve times the pace of mainnet."""
    chain = SimulatedChain(chain_id=1, first_block=10**6)
    done = threading.Event()
    with subprocess.Popen(
        command(store, "ingest", "-"), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as process:

        def feed() -> None:
            while not done.wait(1):
                process.stdin.write(msgspec.json.encode(next(chain.blocks(1))) + b"\n")
                process.stdin.flush()

        feeder = threading.Thread(target=feed)
        feeder.start()
        try:
            yield
        finally:
            done.set()
            feeder.join()


@contextmanager
def server(store: Path) -> Iterator[str]:
    serve = command(store, "serve", "--port", 0)
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[^/]+", process.stderr.readline())[0]
        finally:
            process.terminate()


def main() -> None:
    if not (BLOCKS.exists() and chromium_path()):
        print("skipped: it needs Chromium, and the real chain data in ../shared/data")
        return
    with tempfile.TemporaryDirectory() as folder:
        store, path = Path(folder) / "store", Path(folder) / "laps.jsonl"
        count = write_laps(path)
        golem(store, "ingest", path)
        grimoire = Grimoire(store)
        views = {
            "the queue": (["/"] * LOADS, "li.row"),
            "a transaction": ([f"/tx/{row.hash}" for row in grimoire.top(LOADS)], ".shares"),
        }
        with server(store) as url, writer(store), chromium() as browser:
            page = browser.new_page()
            page.goto(url)
            while grimoire.status().transactions == count:  # until the writer has started
                time.sleep(1)
            for name, (paths, drawn) in views.items():
                seconds = []
                for view in paths:
                    started = time.perf_counter()
                    page.goto(url + view)
                    page.wait_for_function(f"() => !!document.querySelector('{drawn}')")
                    seconds.append(time.perf_counter() - started)
                    page.wait_for_function("() => !document.querySelector('.loading')")
                print(
                    f"{name}, from navigation until drawn, on {count:,} transactions: "
                    f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
                )
