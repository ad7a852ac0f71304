"""Put matches, and what they share with their query, into words."""

from collections.abc import Iterator
from typing import Any

from pipeline.evm.facts.features import KIND_SHIFT, FeatureType
from pipeline.evm.facts.keys import address_key
from pipeline.evm.names import Names
from pipeline.query.lookalikes.ranking import Family
from pipeline.query.lookalikes.results import CLOSE, CLOSE_BEHAVIOUR, Lookalike
from pipeline.query.lookalikes.search import Match

_SHARED_SHOWN = 5


def lookalikes(
    query: dict[str, Any], emitters: list[str], matches: list[Match], names: Names
) -> Iterator[Lookalike]:
    """`query` is a stored row, and `emitters` the addresses of its logs."""
    own = (query["to_address"], query["contract_address"], *emitters)
    addresses = {address_key(address): address for address in set(own) if address}
    chain_id, callee = query["chain_id"], query["to_address"]

    def word(family: Family, key: int) -> str:
        if family == "features":
            return names.feature(key)
        if family == "callees":
            return f"sent to {names.address(chain_id, callee)}"
        return f"touches {names.address(chain_id, addresses[key])}"

    for similarity, shared, behaviour_similarity, row in matches:
        yield Lookalike(
            query=query["hash"],
            similarity=similarity,
            behaviour_similarity=behaviour_similarity,
            close=similarity >= CLOSE or behaviour_similarity >= CLOSE_BEHAVIOUR,
            shared=list(
                dict.fromkeys(word(*trait) for trait in _telling(shared, address_key(callee)))
            ),
            **row,
        )


def _telling(shared: list[tuple[Family, int]], callee: int) -> list[tuple[Family, int]]:
    """Keep the heaviest traits, but none that says much the same as another."""
    pairs = [
        (f, key) for f, key in shared if f == "features" and key >> KIND_SHIFT == FeatureType.PAIR
    ]
    implied: set[tuple[Family, int]] = set(pairs[1:])
    if any(family == "callees" for family, _ in shared):
        implied.add(("contracts", callee))
    return [trait for trait in shared if trait not in implied][:_SHARED_SHOWN]
