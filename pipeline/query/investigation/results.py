"""What `address`, `trail` and `report` return. All of it holds within the stored history."""

from typing import Literal

import msgspec

from pipeline.learning.labels.results import Label
from pipeline.query.queue.results import Amount
from storage import Alert

Ending = Literal["rests", "origin", "hub", "hop_limit", "burned", "minted", "not_followed"]


class Sighting(msgspec.Struct, frozen=True, kw_only=True):
    hash: str
    block_number: int
    time: int | None


class Step(msgspec.Struct, frozen=True, kw_only=True):
    """A transfer, net of whoever only passed it on. A swap leads from an address to itself."""

    hop: int  # 0 is the transaction asked about; a swap keeps the hop of its holder
    hash: str
    from_address: str | None  # None where no single party paid it
    to_address: str
    value_usd: float | None  # of the followed part, at that transaction's prices
    amount: Amount  # the followed part, which may be less than was sent
    words: str  # the amount for a reader
    swap: bool
    assumed: bool = False  # without a trace, unwrapped coin is taken to reach the sender
    chain_id: int
    block_number: int
    time: int | None


class End(msgspec.Struct, frozen=True, kw_only=True):
    """Where a part of the followed value stops, and why."""

    address: str
    hop: int
    ending: Ending
    value_usd: float | None  # of its priced assets, as they were valued on the way
    words: str  # the amounts for a reader
    why: str


class Trail(msgspec.Struct, frozen=True, kw_only=True):
    start: str  # a hash or an address
    chain_id: int
    back: bool
    hops: int
    steps: list[Step]  # in time order; going back, the latest first
    ends: list[End]  # the largest first
    notes: list[str]  # what the stored history cannot show
    names: dict[str, str]  # how to call each address above


class Counterparty(msgspec.Struct, frozen=True, kw_only=True):
    address: str
    transactions: int
    received_usd: float | None  # from it; None if nothing with a price
    sent_usd: float | None
    received: str  # the amounts for a reader, or ""
    sent: str


class Profile(msgspec.Struct, frozen=True, kw_only=True):
    """An address. Totals are net within each transaction, and leave out fees and dust."""

    address: str
    chain_id: int
    chain: str
    name: str | None
    url: str | None  # at the block explorer
    first_seen: Sighting | None
    last_seen: Sighting | None
    funded_by: str | None  # who first paid it, before its first stored transaction
    funding: Step | None
    funding_doubt: str | None  # why there may have been an earlier funder; also in `notes`
    deployed_by: str | None  # the sender of the transaction that created it
    deployment: Sighting | None
    deployed: list[str]
    transactions: int  # how many the totals cover
    complete: bool  # those are all that the store has
    received_usd: float | None
    sent_usd: float | None
    received: str
    sent: str
    counterparties: list[Counterparty]  # the largest few
    counterparty_count: int
    alerts: list[Alert]  # the latest first
    labels: list[Label]
    watched: bool
    notes: list[str]
    names: dict[str, str]


class AddressName(msgspec.Struct, frozen=True, kw_only=True):
    address: str
    chain_id: int | None  # None is every chain
    name: str


class Section(msgspec.Struct, frozen=True, kw_only=True):
    """Plain text, in reading order: paragraphs, a table, and remarks on it."""

    heading: str
    paragraphs: list[str] = []
    columns: list[str] = []
    rows: list[list[str]] = []
    remarks: list[str] = []


class Report(msgspec.Struct, frozen=True, kw_only=True):
    hash: str
    chain_id: int
    title: str
    sections: list[Section]
    markdown: str
