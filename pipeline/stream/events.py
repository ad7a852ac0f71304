"""Decodes messages of the events topic. The same message always gives the same records."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import msgspec
import numpy as np
import pyarrow as pa

from pipeline.evm.chains import Chains
from pipeline.sources.exports.window import with_column
from pipeline.sources.records import decode_lines
from pipeline.stream.message import KafkaMessage
from pipeline.stream.shard_messages import PLACE, with_places
from pipeline.stream.values import (
    MAX_LINES,
    REJECT_HEADER,
    SECONDS_HEADER,
    BadValueError,
    Reject,
    unpack_lines,
)
from storage.types.batch import Batch, RecordKind

# Enough text to pay for the fixed cost of a batch, and little enough to stay in memory twice.
_BATCH_BYTES = 16 << 20
_BATCH_LINES = 20_000


def decode_events(
    messages: Sequence[KafkaMessage], chains: Chains | None = None
) -> Iterator[Batch]:
    """Decode consecutive messages of one partition into batches whose records have places."""
    for units, alike in groupby(
        messages, lambda message: None if message.headers.get(SECONDS_HEADER[0]) else chains
    ):
        lines = _Lines(units)
        for message in alike:
            lines.add(message)
            if lines.is_full:
                yield lines.decode()
                lines = _Lines(units)
        if not lines.is_empty:
            yield lines.decode()


class _Lines:
    """Lines that wait to be decoded together."""

    def __init__(self, chains: Chains | None) -> None:
        self._chains = chains
        self._source = ""
        self._texts: list[bytes] = []
        self._places: list[int] = []
        self._with_several: set[int] = set()
        self._rejects: list[Batch] = []  # each stands for a whole message
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size >= _BATCH_BYTES or len(self._texts) >= _BATCH_LINES

    @property
    def is_empty(self) -> bool:
        return not self._texts and not self._rejects

    def add(self, message: KafkaMessage) -> None:
        first = message.offset * MAX_LINES
        for told in message.unfinished:
            reject = Batch.reject(source=message.source, line=told.line, cause=told.cause)
            self._rejects.append(with_places(reject, np.array([first])))
        if message.fault:
            self._rejects.append(with_places(message.reject(message.fault), np.array([first])))
        if not message.is_whole:
            return
        if message.headers.get(REJECT_HEADER[0]):
            self._rejects.append(with_places(_forwarded_reject(message), np.array([first])))
            return
        try:
            texts = unpack_lines(message.value)
        except BadValueError as error:
            self._rejects.append(with_places(message.reject(str(error)), np.array([first])))
            return
        self._source = message.source
        self._texts += texts
        self._places += range(first, first + len(texts))
        self._size += sum(map(len, texts))
        if len(texts) > 1:
            self._with_several.add(message.offset)

    def decode(self) -> Batch:
        if not self._rejects:
            return self._decode_texts()
        batch = Batch.concat([*([self._decode_texts()] if self._texts else []), *self._rejects])
        return batch.take(np.argsort(batch.records[PLACE].to_numpy(), kind="stable"))

    def _decode_texts(self) -> Batch:
        batch = decode_lines(
            self._texts, source=self._source, line_numbers=self._places, chains=self._chains
        )
        places = batch.records["line"].to_numpy()
        records = with_column(batch.records, "line", pa.array(places // MAX_LINES))
        rejected = np.flatnonzero(records["kind"].to_numpy() == RecordKind.REJECT).tolist()
        if rejected:
            causes = records["cause"].to_pylist()
            for position in rejected:
                offset, line = divmod(int(places[position]), MAX_LINES)
                if offset in self._with_several:
                    causes[position] = f"line {line + 1} of the value: {causes[position]}"
            records = with_column(records, "cause", pa.array(causes, pa.string()))
        return with_places(replace(batch, records=records), places)


def _forwarded_reject(message: KafkaMessage) -> Batch:
    try:
        told = msgspec.json.decode(message.value or b"", type=Reject)
        source, cause = (told.source or message.source)[:4096], told.cause[:1000]
        return Batch.reject(source=source, line=told.line, cause=cause, excerpt=told.excerpt or "")
    except (msgspec.DecodeError, UnicodeError, OverflowError, RecursionError) as error:
        return message.reject(f"the message has the header of a reject, but is none: {error}")
