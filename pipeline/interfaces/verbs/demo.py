"""Filling a store from the simulated chain."""

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

from pipeline.core.errors import UsageError
from pipeline.interfaces.verbs.access import Access
from pipeline.interfaces.verbs.agent import field_record
from pipeline.interfaces.verbs.ingest import ingest_records

if TYPE_CHECKING:
    from pipeline.sources.simulated import Incident, SimulatedChain

# Calm, then a trading frenzy, then calm again: blocks, frenzy, and where incidents fall.
_PERIODS = ((330, False, (210, 290)), (130, True, (80,)), (140, False, (50, 110)))
_TRANSACTIONS_A_BLOCK = 100
# For field memory: an analyser, its simulated reward and its cost.
_OUTCOMES = (("frontier", 1.0, 0.4), ("cheap", -0.5, 0.01))


def demo(access: Access, *, seed: int = 0) -> "list[Incident]":
    """Ingest two simulated hours, and list the incidents planted in them.

    The first is a theft with a funder and a trail. The engine is not told which they are.
    The store must hold no other chain.
    """
    from pipeline.interfaces.verbs.demo_seed import seed_demo
    from pipeline.sources.simulated import SimulatedChain

    chain = SimulatedChain(seed=seed, transactions_per_block=_TRANSACTIONS_A_BLOCK, theft=True)
    if set(access.store.heads()) - {chain.chain_id}:
        raise UsageError(
            f"{access.store.path} holds real chains, and simulated rows would join their queue; "
            "give the demo another --data-dir"
        )
    if ingest_records(access, _two_hours(chain), source="demo").new:
        seed_demo(access)
        for incident, (analyser, reward, cost) in product(chain.incidents, _OUTCOMES):
            field_record(
                access, incident.hash, analyser, reward=reward, cost_usd=cost, author="simulated"
            )
    return chain.incidents


def _two_hours(chain: "SimulatedChain") -> Iterator[dict[str, Any]]:
    for blocks, frenzy, incidents_at in _PERIODS:
        yield from chain.blocks(blocks, frenzy=frenzy, incidents_at=incidents_at)
