"""An address, a three-hop trail and each view's request, on a million simulated rows.

BENCH_STORE names a store to measure instead; it is only read.
"""

import json
import os
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial

from pipeline import Grimoire
from pipeline.query.investigation.results import Trail
from pipeline.sources.simulated import SimulatedChain
from tests.browser import served

BLOCKS = 6700
RUNS = 5


def _blocks() -> Iterator[dict]:
    chain = SimulatedChain(theft=True)
    return chain.blocks(BLOCKS, incidents_at=range(BLOCKS // 2, BLOCKS, 500))


def _starts(grimoire: Grimoire) -> tuple[Trail, Trail]:
    """Of the top rows' trails, pick the one with the most hops, and the slowest."""
    costs = []
    # Folding may hide the planted theft behind a later incident of its sort.
    for row in [*grimoire.top(10), *grimoire.top(10, fold=False)]:
        begun = time.process_time()
        trail = grimoire.trail(row.hash, hops=3, chain_id=row.chain_id)
        costs.append((trail, time.process_time() - begun))
    longest = max((trail for trail, _ in costs), key=_hops)
    slowest, _ = max(costs, key=lambda cost: cost[1])
    for name, trail in (("longest", longest), ("slowest", slowest)):
        print(f"the {name} trail has {_hops(trail)} hops and {len(trail.steps)} transfers")
    return longest, slowest


def _hops(trail: Trail) -> int:
    return max((step.hop for step in trail.steps), default=0)


def _timed(name: str, work: Callable[[], object]) -> None:
    walls, cpus = [], []
    for _ in range(RUNS):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    wall, cpu = statistics.median(walls), statistics.median(cpus)
    print(f"{name}: median {wall:.2f} s ({cpu:.2f} CPU s), slowest {max(walls):.2f} s", flush=True)


def measure(grimoire: Grimoire) -> None:
    print(f"{sum(head.transactions for head in grimoire.store.heads().values()):,} transactions")
    longest, slowest = _starts(grimoire)
    start, chain_id = longest.start, longest.chain_id
    actor = grimoire.explain(start, recall=False).from_address
    (busiest,) = grimoire.sql("SELECT mode(to_address) AS address FROM transactions")
    chain = f"chain_id={chain_id}"
    requests = {
        "Address, of the actor": f"addresses/{actor}?{chain}",
        "Address, the busiest": f"addresses/{busiest['address']}?{chain}",
        "Trail, three hops": f"trails/{start}?hops=3&{chain}",
        "Trail, the slowest": f"trails/{slowest.start}?hops=3&chain_id={slowest.chain_id}",
        "Report, of that trail": f"transactions/{slowest.start}/report?chain_id={slowest.chain_id}",
        "Report": f"transactions/{start}/report?{chain}",
        "Transaction": f"transactions/{start}?recall=false&{chain}",
        "Queue": "queue?n=25",
        "Traffic": f"traffic?{chain}",
        "Monitors": "monitors/fired",
        "Health": "status",
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with served(grimoire) as url:
        for name, path in requests.items():
            _timed(name, partial(lambda at: json.load(opener.open(at)), f"{url}/api/{path}"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        grimoire = Grimoire(os.environ.get("BENCH_STORE") or f"{folder}/store")
        if "BENCH_STORE" not in os.environ:
            grimoire.ingest_records(_blocks())
            grimoire.compact()
        measure(grimoire)
