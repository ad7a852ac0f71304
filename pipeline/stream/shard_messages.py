"""The private value of the shards topic: one shard's part of a decoded batch.

Value:    one Zstd frame of Arrow streams (records, transactions, logs, calls), or nothing
Headers:  golem-format, golem-spread, and golem-origin, which names the source partition

A value that is larger than the topic's limit travels in parts, each with these headers.

With an origin, the records have a rising `place` column: their message and line there. A record
shares its place with the rejects of its traces.

Format 1 has no calls and fewer columns. A topic may still hold it.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import zstandard

from pipeline.core.errors import ConfigError
from pipeline.stream.message import Headers
from storage.types.batch import (
    CALL_SCHEMA,
    LOG_SCHEMA,
    RECORD_SCHEMA,
    TRANSACTION_SCHEMA,
    Batch,
    Indices,
    widened,
)

FORMAT = 2
# Above the limit of the events topic, and under the 100 MiB that a broker takes in one request.
MAX_MESSAGE_BYTES = 96 << 20
MAX_VALUE_BYTES = MAX_MESSAGE_BYTES - 4096
_MAX_ARROW_BYTES = 1 << 30
PLACE = "place"
_DAMAGED = "the parcel is damaged"  # stored as the cause of a reject
_SCHEMAS = (RECORD_SCHEMA, TRANSACTION_SCHEMA, LOG_SCHEMA, CALL_SCHEMA)
_NEW_IN_2 = {"token", "call_count", "extra_fee", "mint", "authorizations"}
_OLD_SCHEMAS = tuple(pa.schema(f for f in old if f.name not in _NEW_IN_2) for old in _SCHEMAS[:3])


class BadMessageError(Exception):
    """No worker wrote this message."""


@dataclass(frozen=True)
class ShardMessage:
    batch: Batch
    origin: str | None = None
    places: Indices | None = None

    def after(self, mark: int) -> Batch:
        """Drop the records whose place is below `mark`: the shard has had them."""
        if self.places is None:
            return self.batch
        return self.batch.slice(int(np.searchsorted(self.places, mark)), len(self.places))


def headers(*, spread: int, origin: str | None) -> list[tuple[str, bytes]]:
    known = {"golem-format": FORMAT, "golem-spread": spread, "golem-origin": origin}
    return [(name, str(value).encode()) for name, value in known.items() if value is not None]


def spread_in(headers: Headers) -> int | None:
    return _number(headers.get("golem-spread"))


def with_places(batch: Batch, places: Indices) -> Batch:
    records = batch.records.append_column(PLACE, pa.array(places, pa.int64()))
    return replace(batch, records=records)


def encode(batch: Batch) -> bytes:
    sink = pa.BufferOutputStream()
    for table in (batch.records, batch.transactions, *batch.children):
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(sink.getvalue())


def decode(value: bytes | None, headers: Headers, *, spread: int) -> ShardMessage:
    schemas = _SCHEMAS if _known_format(headers, spread) == FORMAT else _OLD_SCHEMAS
    if not value:
        return ShardMessage(Batch.empty())
    origin = headers.get("golem-origin")
    try:
        if not 0 < zstandard.frame_content_size(value) <= _MAX_ARROW_BYTES:
            raise BadMessageError(f"{_DAMAGED}: its size is wrong")
        stream = pa.BufferReader(zstandard.ZstdDecompressor().decompress(value))
        records, *others = (pa.ipc.open_stream(stream).read_all() for _ in schemas)
        places = records[PLACE].to_numpy() if origin else None
        tables = [records.drop_columns([PLACE] if origin else []), *others]
    except (zstandard.ZstdError, pa.ArrowException, OSError, KeyError) as error:
        raise BadMessageError(f"{_DAMAGED}: {error}") from error
    if tuple(table.schema for table in tables) != schemas:
        raise BadMessageError(f"{_DAMAGED}: its columns are wrong")
    batch = Batch(*map(widened, tables, _SCHEMAS))
    return ShardMessage(batch, origin.decode(errors="replace") if origin else None, places)


def _known_format(headers: Headers, spread: int) -> int:
    version, told = _number(headers.get("golem-format")), spread_in(headers)
    if version is None or told is None:
        raise BadMessageError("only workers may write to this topic; send to the events topic")
    # These two are good data, so they stop the worker rather than go to the rejects.
    if version > FORMAT:
        raise ConfigError(f"a newer Golem wrote message format {version}; upgrade this worker")
    if told != spread:
        raise ConfigError(f"another worker uses store.spread = {told}, and this one {spread}")
    return version


def _number(header: bytes | None) -> int | None:
    return int(header) if header and header.isdigit() and len(header) < 10 else None
