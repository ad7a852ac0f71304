"""Put matches, and what they share with their query, into words."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from pipeline.evm.facts.features import FeatureType, split
from pipeline.evm.facts.keys import address_key
from pipeline.evm.names import Names
from pipeline.learning.memories.vocabulary import words_of
from pipeline.query.lookalikes.ranking import Family
from pipeline.query.lookalikes.results import (
    CLOSE,
    CLOSE_BEHAVIOUR,
    FAINT,
    STANDS_OUT,
    USUAL_RANK,
    Lookalike,
)
from pipeline.query.lookalikes.search import Match

_SHARED_SHOWN, _WORDED = 5, 20
_DEEDS = {
    "swap": "swaps",
    "flash_loan": "takes a flash loan",
    "lend": "supplies a lender",
    "borrow": "borrows",
    "repay": "repays a loan",
    "liquidation": "liquidates a loan",
    "add_liquidity": "adds liquidity",
    "remove_liquidity": "removes liquidity",
    "new_pool": "opens a pool",
    "approval": "sets an allowance",
    "upgrade": "upgrades a contract",
    "owner_change": "changes an owner",
    "role_change": "changes a role",
}


def in_doubt(matches: list[Match]) -> bool:
    """Whether it takes the query's usual similarity to say if one of these is close."""
    return any(match.similarity >= FAINT and not _plainly_close(match) for match in matches)


def usual_of(matches: list[Match]) -> float | None:
    return matches[USUAL_RANK - 1].similarity if len(matches) >= USUAL_RANK else None


def _plainly_close(match: Match) -> bool:
    return match.similarity >= CLOSE or match.behaviour_similarity >= CLOSE_BEHAVIOUR


def lookalikes(
    query: dict[str, Any],
    emitters: list[str],
    matches: list[Match],
    usual: float | None,
    names: Names,
) -> Iterator[Lookalike]:
    """`query` is a stored row, and `emitters` the addresses of its logs."""
    own = (query["to_address"], query["contract_address"], *emitters)
    addresses = {address_key(address): address for address in set(own) if address}
    chain_id, callee = query["chain_id"], query["to_address"]

    bar = CLOSE if usual is None else max(FAINT, STANDS_OUT * usual)

    def word(family: Family, key: int) -> str:
        if family == "callees":
            return f"sent to {names.address(chain_id, callee)}"
        return f"touches {names.address(chain_id, addresses[key])}"

    for match in matches:
        traits = _telling(match.shared, address_key(callee))
        features = _feature_words([key for family, key in traits if family == "features"], names)
        words = (features.get(key) if f == "features" else word(f, key) for f, key in traits)
        yield Lookalike(
            query=query["hash"],
            similarity=match.similarity,
            behaviour_similarity=match.behaviour_similarity,
            close=_plainly_close(match) or match.similarity >= bar,
            shared=list(islice(dict.fromkeys(filter(None, words)), _SHARED_SHOWN)),
            **match.row,
        )


def _telling(shared: list[tuple[Family, int]], callee: int) -> list[tuple[Family, int]]:
    """Keep the heaviest traits, but not the callee twice."""
    sent = any(family == "callees" for family, _ in shared)
    return [trait for trait in shared if not (sent and trait == ("contracts", callee))][:_WORDED]


def _feature_words(features: list[int], names: Names) -> dict[int, str]:
    """Say what events do. Those with no name are counted, and one order of events is enough."""
    words, nameless, ordered = {}, [], False
    for key in features:
        kind, text = split(key)[0], names.feature(key)
        unnamed = "…" in text or "unnamed" in text
        if kind == FeatureType.EVENT and unnamed:
            nameless.append(key)
        elif kind == FeatureType.EVENT:
            words[key] = next((_DEEDS[word] for word in words_of([key]) if word in _DEEDS), text)
        elif kind != FeatureType.PAIR or not (unnamed or ordered):
            words[key], ordered = text, ordered or kind == FeatureType.PAIR
    if nameless:
        some = "event" if len(nameless) == 1 else "events"
        words[nameless[0]] = f"emits the same unnamed {some}"
    return words
