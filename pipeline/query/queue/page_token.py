"""A place in the queue as it stood at one moment, so that pages neither skip nor repeat."""

import base64
from typing import Annotated, Any

import msgspec

from pipeline.core.errors import UsageError


class Moment(msgspec.Struct, frozen=True, array_like=True):
    """Rows stored later, and labels and watches given later, are left out."""

    next_seqs: list[int]  # by shard
    journal_end: int
    earliest: int | None  # what `since` came to, in Unix seconds


class PageToken(msgspec.Struct, frozen=True, array_like=True):
    """What a row of the queue shows as its `cursor`."""

    moment: Moment
    filters: int  # a checksum
    score: float
    shard: int
    seq: int
    # With these two, the row's group can be found again from the cursor alone.
    asked: dict[str, Any] = {}  # the filters that were given
    depth: Annotated[int, msgspec.Meta(ge=0, lt=2**36)] = 0  # how many rows were read

    def encode(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")

    @staticmethod
    def decode(text: str) -> "PageToken":
        try:
            return msgspec.msgpack.decode(base64.urlsafe_b64decode(text + "=="), type=PageToken)
        except (ValueError, msgspec.DecodeError):
            raise UsageError(f"{text[:80]!r} is not the cursor of a row of the queue") from None
