"""The words that describe a transaction, and what each one rests on."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pipeline.evm import events
from pipeline.evm.facts.features import (
    UNKNOWN_LOGS,
    Call,
    FeatureType,
    Role,
    event_feature,
    feature,
)
from pipeline.evm.facts.keys import MoveKind

SIGNAL_WORDS = {
    "fresh_contract": ("signal_fresh", 0.5),
    "new_sender": ("signal_newcomer", 0.9),
    "own_contract": ("signal_own_contract", 0.5),
    "round_trip": ("signal_loan", 0.4),
    "huge_move": ("signal_size", 0.5),
    "gain": ("signal_gain", 0.5),
    "drain": ("signal_drain", 0.5),
    "reentrancy": ("signal_reentry", 0.5),
    "copycat": ("signal_copycat", 0.25),
}
"""Each word's triage signal, and the strength from which the word holds."""

_TRANSFER = f"topic0 = '{events.events('transfer', form='erc20')[0].topic}'"
_ERC1155 = ", ".join(f"'{event.topic}'" for event in events.events("transfer", form="erc1155"))
_NOBODY = f"'0x{'0' * 64}'"
_MOVE_LOGS = {
    "transfer": f"{_TRANSFER} AND topic3 IS NULL",
    "mint": f"{_TRANSFER} AND topic3 IS NULL AND topic1 = {_NOBODY}",
    "burn": f"{_TRANSFER} AND topic3 IS NULL AND topic2 = {_NOBODY}",
    "nft": f"({_TRANSFER} OR topic0 IN ({_ERC1155})) AND (topic3 IS NOT NULL OR topic1 IS NULL)",
}


@functools.cache
def feature_words() -> dict[str, frozenset[int]]:
    """Each word that holds when a transaction has any of its features."""
    words: dict[str, Iterable[int]] = {
        word: [event_feature(t, count) for t in events.topics(word) for count in range(1, 5)]
        for word in events.ACTIONS
    }
    # A Uniswap V2 pool and a Compound market share this event; only the pool indexes an address.
    (shared_mint,) = events.topics("shared_mint")
    words["add_liquidity"] = [*words["add_liquidity"], event_feature(shared_mint, 2)]
    words["lend"] = [*words["lend"], event_feature(shared_mint, 1)]
    words |= {
        "transfer": _moves(MoveKind.TOKEN, Role, Role),
        "mint": _moves(MoveKind.TOKEN, [Role.ZERO], Role),
        "burn": _moves(MoveKind.TOKEN, Role, [Role.ZERO]),
        "nft": _moves(MoveKind.NFT, Role, Role),
        "deployment": [feature(FeatureType.CALL, Call.CREATION)],
        "no_input": [feature(FeatureType.CALL, Call.NO_INPUT)],
        "failed": [feature(FeatureType.FAILED)],
        "whale": [feature(FeatureType.VALUE, digits) for digits in range(21, 79)],
        "high_gas": [feature(FeatureType.GAS, bits) for bits in range(21, 66)],
        "many_logs": [feature(FeatureType.LOGS, bits) for bits in range(6, min(33, UNKNOWN_LOGS))],
    }
    return {word: frozenset(features) for word, features in words.items()}


def log_condition(word: str) -> str | None:
    """SQL that picks the logs behind a word, or None if the word is not about logs."""
    if word not in events.ACTIONS:
        return _MOVE_LOGS.get(word)
    topic_count = " + ".join(f"(topic{place} IS NOT NULL)::INT" for place in range(4))
    shapes = (
        divmod(key - feature(FeatureType.EVENT), 256) for key in sorted(feature_words()[word])
    )
    listed = ", ".join(f"'0x{prefix:012x}{count}'" for prefix, count in shapes)
    return f"left(topic0, 14) || ({topic_count}) IN ({listed})"


def signal_words(signals: Mapping[str, Any]) -> list[str]:
    return [word for word, (name, bar) in SIGNAL_WORDS.items() if (signals.get(name) or 0) >= bar]


def words_of(features: Iterable[int]) -> list[str]:
    held = set(map(int, features))
    return [word for word, telling in feature_words().items() if not telling.isdisjoint(held)]


def concepts_of(row: Mapping[str, Any]) -> list[str]:
    """Every word that holds of a stored row."""
    return words_of(row["features"]) + signal_words(row)


def name_words(name: str | None) -> list[str]:
    """The words that stand for a name: all of it, and its first part.

    >>> name_words("Aave V3"), name_words("USDC"), name_words(None)
    (['aave_v3', 'aave'], ['usdc'], [])
    """
    parts = re.findall(r"\w+", (name or "").lower())
    return list(dict.fromkeys(["_".join(parts), parts[0]])) if parts else []


def _moves(kind: MoveKind, payers: Iterable[Role], receivers: Iterable[Role]) -> list[int]:
    return [feature(FeatureType.MOVE, kind << 8 | p << 4 | r) for p in payers for r in receivers]
