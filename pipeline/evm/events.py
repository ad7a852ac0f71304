"""The one table of events: each layout of each signature, and the role that it plays."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from Crypto.Hash import keccak

from pipeline.evm.event_table import TABLE


class Place(NamedTuple):
    """Where an argument is: in topic 1, 2 or 3, or in a data word counted from 0."""

    indexed: bool
    at: int


@dataclass(frozen=True, eq=False)
class Event:
    """One layout of an event. Layouts of one signature differ in what is indexed.

    >>> swap = events("swap", form="uniswap_v2")[0]
    >>> swap.topic[:10], swap.topic_count, swap.places["amount0Out"], swap.types["to"]
    ('0xd78ad95f', 3, Place(indexed=False, at=2), 'address')
    """

    role: str
    form: str  # which of its role's shapes it has; for a change of control, what it did
    signature: str
    places: dict[str, Place]  # of the named arguments; none where the layout does not matter
    types: dict[str, str]
    topic_count: int
    word_count: int  # the least that its data holds

    @property
    def topic(self) -> str:
        return topic(self.signature)

    @functools.cached_property
    def key(self) -> int:
        """The first eight bytes of `topic`, which the fast forms go by."""
        return int(self.topic[2:18], 16)


@functools.cache
def topic(signature: str) -> str:
    """The first topic of the event with this canonical signature."""
    return "0x" + keccak.new(digest_bits=256, data=signature.encode()).hexdigest()


def _event(role: str, form: str, declaration: str) -> Event:
    name, _, rest = declaration.rstrip(")").partition("(")
    arguments = [part.split() for part in rest.split(",") if part]
    places, types, topics, words = {}, {}, 1, 0
    for type_, *more in arguments:
        indexed = "indexed" in more
        if more and more[-1] != "indexed":
            places[more[-1]], types[more[-1]] = Place(indexed, topics if indexed else words), type_
        topics, words = topics + indexed, words + (not indexed)
    signature = f"{name}({','.join(argument[0] for argument in arguments)})"
    return Event(role, form, signature, places, types, topics, words)


EVENTS = tuple(
    _event(role, form, declaration.strip())
    for (role, form), text in TABLE.items()
    for declaration in text.split(")")[:-1]
)


def events(*roles: str, form: str | None = None) -> list[Event]:
    return [event for event in EVENTS if event.role in roles and form in (None, event.form)]


def topics(*roles: str) -> list[str]:
    return list(dict.fromkeys(event.topic for event in events(*roles)))


# The roles that `golem find` takes as words.
ACTIONS = (
    *("swap", "flash_loan", "lend", "borrow", "repay", "liquidation", "add_liquidity"),
    *("remove_liquidity", "new_pool", "approval", "wrap", "unwrap", "upgrade", "owner_change"),
    *("role_change", "pause", "multisig", "oracle"),
)
LENDING = ("lend", "borrow", "repay", "liquidation")
CONTROL = ("upgrade", "owner_change", "role_change", "pause", "wallet_change")
TRANSFERS = ("transfer", "punk", "wrap", "unwrap")
# The calls whose value changes hands.
PAYING_CALLS = ("CALL", "CREATE", "SELFDESTRUCT")


@functools.cache
def control_changes() -> dict[str, str]:
    """What each change of control did to its contract, by first topic, whatever the layout."""
    return {event.topic: event.form for event in events(*CONTROL)}
