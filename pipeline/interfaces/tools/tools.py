"""The tools that an agent may call. A class's fields are its arguments; its docstring is shown."""

from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec import Meta

from pipeline.interfaces.verbs import labels, memories, queue, similar
from pipeline.interfaces.verbs.access import Access
from pipeline.query.queue.results import first_lines
from storage import Limits

_CALL_LINES = 24

Hash = Annotated[str, Meta(pattern="^0x[0-9a-fA-F]{64}$", description="A transaction's hash.")]
ChainId = Annotated[int, Meta(ge=0, le=2**63 - 1, description="1 is Ethereum. Default: all.")]
Height = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Kinds = Annotated[str, Meta(description="Like unexplained_gain,control.", max_length=1000)]
Dollars = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1, description="How many rows at most.")]


class Page(NamedTuple):
    rows: list[Any]
    more: bool = False  # a limit other than the caller's own cut it short


class Tool(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    writes: ClassVar[bool] = False

    def run(self, access: Access, author: str) -> Page:
        raise NotImplementedError


def _capped(access: Access, wanted: int) -> int:
    # One over the limit, so that the reply can say that it was cut.
    return min(wanted, access.config.mcp.max_rows + 1)


class Queue(Tool, frozen=True):
    """The transactions most worth a look, best first, with reasons. Look-alikes fold into one row.

    Start here. For the next page, pass the reply's next_cursor as cursor.
    """

    n: Count = 10
    cursor: str | None = None
    since: Annotated[str, Meta(description="Back from the newest block, like 24h.")] | None = None
    touching: Annotated[str, Meta(description="An address.")] | None = None
    chain_id: ChainId | None = None
    kind: Kinds | None = None
    min_usd: Dollars | None = None

    def run(self, access: Access, author: str) -> Page:
        rows = queue.top(
            access,
            _capped(access, self.n),
            # Models often fill the arguments that they do not want with "".
            since=self.since or None,
            touching=self.touching or None,
            chain_id=self.chain_id,
            kind=self.kind or None,
            min_usd=self.min_usd or None,
            after=self.cursor or None,
        )
        return Page(rows)


class Explain(Tool, frozen=True):
    """One transaction: who gained and lost what, signals, folded calls, logs and look-alikes."""

    hash: Hash
    chain_id: ChainId | None = None

    def run(self, access: Access, author: str) -> Page:
        case = queue.explain(access, self.hash, chain_id=self.chain_id)
        calls = first_lines(case.calls, _CALL_LINES)
        return Page([msgspec.structs.replace(case, calls=calls)], len(calls) < len(case.calls))


class Similar(Tool, frozen=True):
    """Stored transactions that behave like this one, and what they share with it."""

    hash: Hash
    k: Count = 10
    other_senders: bool = False
    before_block: Height | None = None
    chain_id: ChainId | None = None

    def run(self, access: Access, author: str) -> Page:
        rows = similar.similar(
            access,
            self.hash,
            k=_capped(access, self.k),
            other_senders=self.other_senders,
            before_block=self.before_block,
            chain_id=self.chain_id,
        )
        return Page(rows)


class Find(Tool, frozen=True):
    """Search history by description, like "flash_loan + swap". An unknown word lists the known."""

    expression: Annotated[str, Meta(max_length=1000)] = ""
    n: Count = 10
    chain_id: ChainId | None = None
    kind: Kinds | None = None
    min_usd: Dollars | None = None

    def run(self, access: Access, author: str) -> Page:
        rows = memories.find(
            access,
            self.expression,
            n=_capped(access, self.n),
            chain_id=self.chain_id,
            kind=self.kind or None,
            min_usd=self.min_usd or None,
        )
        return Page(rows)


class Drift(Tool, frozen=True):
    """Whether the traffic of a chain or protocol has changed, and which features moved."""

    chain_id: ChainId | None = None
    protocol: str | None = None
    history: bool = False

    def run(self, access: Access, author: str) -> Page:
        protocol = self.protocol or None
        return Page(
            memories.drift(access, chain_id=self.chain_id, protocol=protocol, history=self.history)
        )


class Regime(Tool, frozen=True):
    """Each chain's market regime: gas, DEX volume, volatility, trend and lending."""

    chain_id: ChainId | None = None
    history: bool = False

    def run(self, access: Access, author: str) -> Page:
        return Page(memories.regime(access, chain_id=self.chain_id, history=self.history))


class Sql(Tool, frozen=True):
    """One read-only DuckDB SELECT, within limits of time, memory and rows.

    Hashes and addresses are lower-case 0x text. Amounts are exact and come back as decimal text.
    """

    query: Annotated[str, Meta(max_length=100_000)]
    params: Annotated[tuple[str | int | float | bool | None, ...], Meta(description="For ?s.")] = ()

    def run(self, access: Access, author: str) -> Page:
        settings = access.config.mcp
        limits = Limits(
            seconds=settings.sql_seconds,
            memory_bytes=settings.sql_memory_mb << 20,
            rows=settings.max_rows,
            result_bytes=100 * settings.max_reply_bytes,
        )
        result = access.store.sql(self.query, self.params, limits=limits)
        rows = [dict(zip(result.columns, row, strict=True)) for row in result.rows]
        return Page(rows, result.truncated)


class Label(Tool, frozen=True):
    """Name a transaction. It is recorded as a model's label, and changes the queue for everyone.

    "important" and "boring" teach the ranking. With mute, its look-alikes leave the queue.
    """

    writes = True
    hash: Hash
    name: Annotated[str, Meta(min_length=1, max_length=80)]
    note: Annotated[str, Meta(max_length=2000)] | None = None
    mute: bool = False
    chain_id: ChainId | None = None

    def run(self, access: Access, author: str) -> Page:
        label = labels.label(
            access,
            self.hash,
            self.name,
            note=self.note,
            mute=self.mute,
            author=author,
            chain_id=self.chain_id,
        )
        return Page([label])


TOOLS: dict[str, type[Tool]] = {tool.__name__.lower(): tool for tool in Tool.__subclasses__()}
