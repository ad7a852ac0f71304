"""Put matches, and what they share with their query, into words."""

from collections.abc import Iterator
from typing import Any

from pipeline.facts.keys import address_key
from pipeline.lookalikes.ranking import Family
from pipeline.lookalikes.results import CLOSE, Lookalike
from pipeline.lookalikes.search import Match
from pipeline.names import Names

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

    for similarity, shared, row in matches:
        if any(family == "callees" for family, _ in shared):
            implied = ("contracts", address_key(callee))
            shared = [trait for trait in shared if trait != implied]
        yield Lookalike(
            query=query["hash"],
            similarity=similarity,
            close=similarity >= CLOSE,
            shared=list(dict.fromkeys(word(*trait) for trait in shared[:_SHARED_SHOWN])),
            **row,
        )
