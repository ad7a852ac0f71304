"""Simulated teaching for the demo, so that every memory has something to show."""

import random
import tempfile
from pathlib import Path

from pipeline.core.config import GolemConfig
from pipeline.interfaces.verbs import ingest, labels, memories, queue
from pipeline.interfaces.verbs.access import Access
from pipeline.sources.simulated import SIMULATED_CHAIN_ID, SimulatedChain

# Mean outcomes, in the calm and in the frenzy.
_STRATEGIES = {
    "simulated: provide liquidity": (0.75, 0.25),
    "simulated: arbitrage": (0.45, 0.85),
    "simulated: stand aside": (0.5, 0.55),
}
_VOTERS = ("simulated-rules", "simulated-small-model", "simulated-large-model")
# Each voter's position and confidence, then the outcome if the case is settled.
_CASES = (
    ((("exploit", 0.6), ("benign", 0.8), ("exploit", 0.9)), "exploit"),
    ((("exploit", 0.7), ("exploit", 0.6), ("exploit", 0.9)), "exploit"),
    ((("benign", 0.5), ("benign", 0.9), ("exploit", 0.9)), None),
)
_ANCESTOR_BLOCKS = 5


def seed_demo(access: Access) -> None:
    """Name the demo's periods, and record outcomes, verdicts and an ancestor."""
    _name_periods(access)
    for row, (verdicts, outcome) in zip(queue.top(access, len(_CASES)), _CASES, strict=False):
        for voter, (position, confidence) in zip(_VOTERS, verdicts, strict=True):
            memories.vote(access, row.hash, voter=voter, position=position, confidence=confidence)
        if outcome:
            # The queue is left for the user to label.
            memories.settle_case(access, row.hash, outcome, teach=False)
    _inherit(access)


def _name_periods(access: Access) -> None:
    chance = random.Random(0)
    periods = {"simulated calm": {"gas": "normal"}, "simulated frenzy": {"gas": "spike"}}
    for place, (name, terms) in enumerate(periods.items()):
        if not (found := memories.when(access, terms)):
            continue
        longest = max(found, key=lambda period: period.to_time - period.from_time)
        memories.name_regime(access, name, from_block=longest.from_block, to_block=longest.to_block)
        for strategy, means in _STRATEGIES.items():
            for _ in range(4):
                outcome = round(means[place] + chance.uniform(-0.1, 0.1), 2)
                memories.record_outcome(access, strategy, outcome, regime=name)


def _inherit(access: Access) -> None:
    """Another store, on another run of the simulation, labels its own incidents."""
    chain = SimulatedChain(seed=-1, chain_id=SIMULATED_CHAIN_ID, transactions_per_block=5)
    # Its alerts are of no real chain, and must reach none of the user's destinations.
    quiet = GolemConfig(names=access.config.names)
    with tempfile.TemporaryDirectory() as folder:
        ancestor = Access(quiet, access.toolbox, Path(folder) / "store")
        blocks = chain.blocks(_ANCESTOR_BLOCKS, incidents_at=range(_ANCESTOR_BLOCKS))
        ingest.ingest_records(ancestor, blocks, source="demo")
        for incident in chain.incidents:
            labels.label(ancestor, incident.hash, incident.name, note="simulated")
        memories.import_legacy(
            access, memories.export_legacy(ancestor, Path(folder) / "legacy").path
        )
