"""The parameters of each route. A wrong or unknown one is a 400 that names it."""

from typing import Annotated, Literal, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta

from pipeline.core.durations import seconds_of
from pipeline.core.errors import UsageError
from pipeline.interfaces.verbs.investigation import HOPS

ChainId = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Hash = Annotated[str, Meta(pattern="^0[xX][0-9a-fA-F]{64}$")]
Address = Annotated[str, Meta(pattern="^0[xX][0-9a-fA-F]{40}$")]
Name = Annotated[str, Meta(min_length=1)]

P = TypeVar("P")


class Nothing(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class OfChain(Nothing, kw_only=True):
    chain_id: ChainId | None = None


class Recent(OfChain, kw_only=True):
    since: str | None = None

    def __post_init__(self) -> None:
        try:
            seconds_of(self.since or "0s")
        except UsageError as error:
            raise ValueError(f"`since`: {error}") from None


class Queue(Recent, kw_only=True):
    n: Annotated[int, Meta(ge=1, le=500)] = 20
    touching: Address | None = None
    label: Name | None = None
    kind: Name | None = None
    min_usd: Annotated[float, Meta(ge=0)] | None = None
    muted: bool = False
    fold: bool = True
    after: str | None = None


class Folded(Nothing, kw_only=True):
    cursor: Name
    n: Annotated[int, Meta(ge=1, le=500)] = 100


class OneChain(Nothing, kw_only=True):
    chain_id: ChainId


class OfHash(OfChain, kw_only=True):
    hash: Hash


class Transaction(OfHash, kw_only=True):
    recall: bool = True


class Similar(OfChain, kw_only=True):
    hash: Hash
    k: Annotated[int, Meta(ge=1, le=200)] = 10
    other_senders: bool = False
    ignore_addresses: bool = False
    before_block: ChainId | None = None


class Report(OfHash, kw_only=True):
    hops: int = HOPS


class Trail(OfChain, kw_only=True):
    start: Name
    back: bool = False
    hops: int = HOPS


class OfAddress(OfChain, kw_only=True):
    address: Address


class NewName(OfAddress, kw_only=True):
    name: Name


class NewLabel(OfChain, kw_only=True):
    hash: Hash
    label: Name
    note: str | None = None
    mute: bool = False
    author: str | None = None


class OldLabel(OfChain, kw_only=True):
    hash: Hash
    label: Name | None = None


class Fired(Nothing, kw_only=True):
    name: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


class Sql(Nothing, kw_only=True):
    query: Name
    format: Literal["json", "csv"] = "json"


async def parameters(request: web.Request, shape: type[P]) -> P:
    """Read a POST's JSON body, or else the query and the path."""
    try:
        if request.method != "POST":
            if repeated := [key for key in request.query if len(request.query.getall(key)) > 1]:
                raise UsageError(f"the parameter `{repeated[0]}` is given twice")
            return msgspec.convert({**request.query, **request.match_info}, shape, strict=False)
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="send Content-Type: application/json")
        return msgspec.json.decode(await request.read(), type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(str(error).replace("`$.", "`")) from None
