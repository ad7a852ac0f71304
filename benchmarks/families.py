"""Which family each shipped name's contract ends in. The learner never reads a name.

The right sorts are model-labelled, from what each protocol is known for.
"""

import gzip
import sys
from collections import Counter

import numpy as np

from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.evm.names import Names
from pipeline.learning.chain_model import ChainModel
from pipeline.learning.protocols.sorts import NONE, Sorts
from pipeline.learning.protocols.votes import FAMILIES
from pipeline.sources.records import decode_lines
from tests.support import REAL_DATA

_SORTS = {
    "routers": (
        *("Uniswap", "1inch", "0x Exchange", "ParaSwap", "MetaMask Swaps"),
        *("PancakeSwap", "QuickSwap", "Aerodrome"),
    ),
    "lenders": ("Aave", "Compound", "Morpho", "dYdX"),
}


def right_sort(names: Names, address: str) -> str | None:
    """None for a contract that belongs in no family, such as a market of NFTs."""
    if (protocol := names.protocol(1, address)) is None:
        return "tokens"
    found = (sort for sort, starts in _SORTS.items() if protocol.startswith(starts))
    return next(found, "bridges" if protocol.endswith("bridge") else None)


def outcomes(facts: Facts) -> dict[str, tuple[str | None, str | None]]:
    """For each listed mainnet contract that was called: its right sort, and its last row's."""
    names = Names()
    facts = ChainModel(GolemConfig(), 1, 1, lambda _: None).price(facts)
    callees = facts.transactions["to_address"].combine_chunks()
    families = Sorts(1, {}).assign(facts, callees, np.zeros(len(facts), np.bool_))
    last = dict(zip(callees.to_pylist(), families.tolist(), strict=True))
    return {
        address: (right_sort(names, address), FAMILIES[sort] if sort != NONE else None)
        for address in names.contracts(1)
        if (sort := last.get(address)) is not None
    }


def main() -> None:
    if not REAL_DATA.is_dir():
        sys.exit("the real chain data is not in ../shared/data")
    with gzip.open(REAL_DATA / "blocks/mainnet.jsonl.gz") as lines:
        batch = decode_lines(lines.read().splitlines(), source="mainnet", first_line=1)
    found = outcomes(Facts.of(batch))
    print("families of the shipped names")
    for (right, given), count in sorted(Counter(found.values()).items(), key=str):
        print(f"  {right or 'no sort':8} -> {given or 'none':8} {count}")
