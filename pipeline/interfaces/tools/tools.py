"""The tools that an agent may call. A class's fields are its arguments; its docstring is shown."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec import Meta

from pipeline.interfaces.tools import paging
from pipeline.interfaces.verbs import investigation, labels, memories, queue, similar
from pipeline.interfaces.verbs.access import Access
from storage import Limits

Hash = Annotated[str, Meta(pattern="^0x[0-9a-fA-F]{64}$", description="A transaction's hash.")]
ChainId = Annotated[int, Meta(ge=0, le=2**63 - 1, description="1 is Ethereum. Default: all.")]
Height = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Kinds = Annotated[str, Meta(description="Like unexplained_gain,control.", max_length=1000)]
Dollars = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1, description="How many rows at most.")]


class Page(NamedTuple):
    rows: list[Any]
    more: bool = False  # a limit other than the caller's own cut it short
    extras: Mapping[str, Any] = {}  # further keys of the reply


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
    """One transaction: a summary, who gained and lost, and the start of each of its lists.

    full_lengths says which lists were cut. For a page of one, pass its name as part, and then
    the row's next_offset as offset.
    """

    hash: Hash
    chain_id: ChainId | None = None
    part: paging.Part | None = None
    offset: Height = 0

    def run(self, access: Access, author: str) -> Page:
        case = queue.explain(access, self.hash, chain_id=self.chain_id, recall=not self.part)
        row, cut = paging.page(case, self.part, self.offset) if self.part else paging.overview(case)
        return Page([row], bool(cut), {"full_lengths": cut})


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


class Address(Tool, frozen=True):
    """An address in the stored history: funder, deployer, dollars, counterparties and alerts."""

    address: Annotated[str, Meta(max_length=200)]
    chain_id: ChainId | None = None

    def run(self, access: Access, author: str) -> Page:
        return Page([investigation.address(access, self.address, chain_id=self.chain_id)])


class Trail(Tool, frozen=True):
    """Follow the money from a hash or an address, or with back to where it came from.

    The first row says where it ends and what the store lacks. Each later row is a transfer; pass
    offset to skip those already read.
    """

    start: Annotated[str, Meta(max_length=200, description="A hash or an address.")]
    back: bool = False
    hops: int = investigation.HOPS
    chain_id: ChainId | None = None
    offset: Height = 0

    def run(self, access: Access, author: str) -> Page:
        found = investigation.trail(
            access, self.start, back=self.back, hops=self.hops, chain_id=self.chain_id
        )
        lead = {"ends": found.ends, "notes": found.notes, "transfers": len(found.steps)}
        named = {address: name for address, name in found.names.items() if name.endswith(")")}
        return Page([lead | {"names": named}, *found.steps[self.offset :]])


class Report(Tool, frozen=True):
    """An incident's report in Markdown: losses, funding, trail and notes. Join the rows' lines."""

    hash: Hash
    hops: int = investigation.HOPS
    chain_id: ChainId | None = None

    def run(self, access: Access, author: str) -> Page:
        written = investigation.report(access, self.hash, hops=self.hops, chain_id=self.chain_id)
        # A row for each section, since a reply cuts long texts and long lists.
        sections = re.split(r"^(?=## )", written.markdown, flags=re.MULTILINE)
        return Page([{"lines": section.splitlines()} for section in sections])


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
