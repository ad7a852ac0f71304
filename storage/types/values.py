"""The plain values that a store takes and gives."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

Parameters = Sequence[Any] | Mapping[str, Any]  # of an SQL statement
Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")  # the gravest is last
# What a writer takes from other hosts: a shard that was let go, also a silent owner's, or any.
# "assigned" is "free" for a Kafka worker, whose unsent rows come again from the topic.
Take = Literal["free", "assigned", "silent", "any"]


def transaction_alert_id(chain_id: int, tx_hash: str) -> str:
    return f"{chain_id}:{tx_hash}"


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """Something worth a look: a transaction or, with no hash, an event such as drift.

    The store fills in `id`, which is the same on every replay, and raises `revision` each time
    it withdraws the alert or raises it again. A transaction has at most one alert from triage,
    and one from each monitor, whose id starts with that of the first.
    """

    chain_id: int
    kind: str = "transaction"
    hash: str | None = None
    block_number: int | None = None
    block_hash: str | None = None
    timestamp: int | None = None  # chain time, Unix seconds
    score: float | None = None
    reasons: tuple[str, ...] = ()
    id: str = ""
    withdrawn: bool = False
    revision: int = 0
    tx_kind: str | None = None  # the transaction's kind; `kind` is the alert's own
    summary: str | None = None  # what happened, in one sentence; it may quote chain text
    usd: float | None = None  # the dollars at stake, if they are known
    severity: Severity = "info"
    incident: str | None = None  # shared by the alerts that tell of one incident
    monitor: str | None = None  # the name of the monitor that raised it
    notify: tuple[str, ...] = ()  # the destinations that the monitor names
    addresses: tuple[str, ...] = ()  # those involved, in full, the chief one first

    def __post_init__(self) -> None:
        if self.id:
            return
        if self.hash is not None:
            name = transaction_alert_id(self.chain_id, self.hash)
        else:
            digest = hashlib.blake2b("\n".join(self.reasons).encode(), digest_size=6).hexdigest()
            name = f"{self.chain_id}:{self.kind}:{self.block_number}:{digest}"
        if self.monitor is not None:
            name = f"{name}:{hashlib.blake2b(self.monitor.encode(), digest_size=6).hexdigest()}"
        msgspec.structs.force_setattr(self, "id", name)


class Token(msgspec.Struct, frozen=True):
    """What a token says of itself. Its symbol and name are chain text, and may be lies."""

    address: str
    symbol: str | None = None
    decimals: int | None = None
    name: str | None = None


class Counts(msgspec.Struct, frozen=True, kw_only=True):
    """What admission made of some records. The first three add up to their transactions."""

    new: int = 0  # not in the store before, or back after a reorg
    repeated: int = 0
    superseded: int = 0  # stored again, with more facts or in another block
    orphaned: int = 0  # stored transactions that a reorg took away
    blocks: int = 0  # new canonical blocks
    rejected: int = 0  # records, whether or not `rejects` held them already
    attached: int = 0  # traces that came apart from their transactions, and have joined them

    def __add__(self, other: "Counts") -> "Counts":
        names = self.__struct_fields__
        return Counts(**{name: getattr(self, name) + getattr(other, name) for name in names})


class Committed(msgspec.Struct, frozen=True):
    """The rows of a commit are numbered from `first_seq`; `alerts` is what it put in the outbox."""

    first_seq: int
    alerts: tuple[Alert, ...] = ()


class ChainHead(msgspec.Struct, frozen=True, kw_only=True):
    """How far a chain is stored."""

    block_number: int | None = None  # the highest whole block
    timestamp: int | None = None  # the newest stored, leaving out any far in the future
    transactions: int = 0
    blocks: int = 0
    pruned_below: int | None = None  # lower heights are not gaps


class Gap(msgspec.Struct, frozen=True, kw_only=True):
    """Missing heights, both ends included. The heights are None where nobody can know them."""

    chain_id: int | None = None
    first_block: int | None = None
    last_block: int | None = None
    cause: str


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """Bounds on a user's query. Too many rows or bytes cut the result short; the rest fail it."""

    seconds: float | None = None
    memory_bytes: int | None = None
    rows: int | None = None
    result_bytes: int | None = None


class NewRows(NamedTuple):
    """A stretch of one shard's transactions."""

    shard: int
    from_seq: int
    to_seq: int  # exclusive


class SqlResult(msgspec.Struct, frozen=True):
    """Rows of plain JSON values: amounts as decimal text, times as ISO 8601 text in UTC."""

    columns: tuple[str, ...]
    types: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    truncated: bool = False


class ShardStatus(msgspec.Struct, frozen=True, kw_only=True):
    shard: int
    next_seq: int
    transactions: int
    blocks: int
    rejects: int
    alerts: int
    outbox: int
    outbox_dropped: int
    warm_rows: int
    cold_rows: int
    cold_files: int
    hot_bytes: int
    warm_bytes: int
    cold_bytes: int
    offsets: dict[str, int]


class StoreStatus(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int
    encoder_version: int
    spread: int
    disk_bytes: int
    bytes_per_day: int | None  # at the rate of the chains' stored blocks; None without a rate
    chains: dict[int, ChainHead]
    shards: list[ShardStatus]


class Problem(msgspec.Struct, frozen=True):
    """One finding of `Store.verify`."""

    path: str
    problem: str
    remedy: str
