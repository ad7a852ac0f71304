"""Finds the rows of a batch that may matter to a monitor, with no loop over the rest.

A monitor of a busy token is touched by much of the chain, so each touch is also judged by what it
could mean, and counts only if a monitor of that address asks about such things.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.evm.calls.authorizations import authorizations_of
from pipeline.evm.calls.wrappers import WRAPPERS
from pipeline.evm.events import CONTROL, TRANSFERS, topic, topics
from storage import Batch
from storage.types.batch import Indices
from storage.types.schema import numbers

# What a touch could mean, as bits.
ANY, MONEY, CHANGE, EVENT = 1, 2, 4, 8

Touched = dict[str, int]  # what the touches of each address in a row could mean
_Touches = tuple[Indices, Indices, Indices]  # each one's row, address and meaning


class Lookup:
    """`wanted` gives each address the meanings that count; `events` are the topics of `EVENT`."""

    def __init__(self, wanted: Mapping[str, int], events: Iterable[str]) -> None:
        self._wanted = wanted
        self._addresses = list(wanted)
        self._meanings = np.array(list(wanted.values()), np.int64)
        self._plain = _texts(wanted)
        self._padded = _texts(f"0x{each[2:]:0>64}" for each in wanted)
        self._bare = _texts(each[2:] for each in wanted)
        self._events = _texts(events)
        self._transfers, self._changes = _texts(topics(*TRANSFERS)), _texts(topics(*CONTROL))
        self._changing_calls = _texts(["DELEGATECALL", "SELFDESTRUCT"])
        self._wrappers = _texts(topic(signature)[:10] for signature in WRAPPERS)

    def hits(self, batch: Batch) -> dict[int, Touched]:
        """Give what each such row touches, in the order of the rows."""
        found: dict[int, Touched] = {}
        for row, address, meaning in self._touches(batch) if self._wanted else ():
            touched = found.setdefault(row, {})
            touched[address] = touched.get(address, 0) | meaning
        return dict(sorted(found.items()))

    def _touches(self, batch: Batch) -> Iterator[tuple[int, str, int]]:
        wraps = self._wraps_calls(batch)
        sources = self._of_transactions(batch, wraps), self._of_logs(batch, wraps)
        for rows, places, meanings in chain(*sources, self._of_calls(batch)):
            counted = self._meanings[places] & (meanings | ANY)
            for row, place, meaning in np.c_[rows, places, counted][counted != 0].tolist():
                yield row, self._addresses[place], meaning
        if (self._meanings & CHANGE).any():
            for row, account in _authorizers(batch.transactions):
                if account in self._wanted:
                    yield row, account, ANY | CHANGE

    def _of_transactions(self, batch: Batch, wraps: Indices) -> Iterator[_Touches]:
        table = batch.transactions
        for name in ("from_address", "to_address", "contract_address"):
            for rows, places in _among(table[name], self._plain):
                pays = _is_not_zero(table["value"], rows) | _is_not_zero(table["mint"], rows)
                yield rows, places, MONEY * pays | wraps[rows] * (name == "to_address")

    def _of_logs(self, batch: Batch, wraps: Indices) -> Iterator[_Touches]:
        logs = batch.logs
        for name in ("address", "topic1", "topic2", "topic3"):
            for at, places in _among(
                logs[name], self._plain if name == "address" else self._padded
            ):
                rows, first = _owners(batch.log_offsets, at), logs["topic0"].take(at)
                moves = _is_in(first, self._transfers)
                if name == "address":
                    own = CHANGE * _is_in(first, self._changes) | EVENT * _is_in(
                        first, self._events
                    )
                    yield rows, places, own | wraps[rows] * (1 - moves)
                else:
                    yield rows, places, MONEY * moves | wraps[rows]
        # A few early tokens index nothing, and name the parties of a transfer in its data.
        unindexed = np.flatnonzero(numbers(logs["topic1"].is_null()))
        unindexed = unindexed[_is_in(logs["topic0"].take(unindexed), self._transfers) > 0]
        for start in (26, 90) if len(unindexed) else ():
            words = pc.utf8_slice_codeunits(logs["data"].take(unindexed), start, start + 40)
            for at, places in _among(words, self._bare):
                yield _owners(batch.log_offsets, unindexed[at]), places, np.full(len(at), MONEY)

    def _of_calls(self, batch: Batch) -> Iterator[_Touches]:
        calls = batch.calls
        for name in ("from_address", "to_address"):
            for at, places in _among(calls[name], self._plain):
                changes = _is_in(calls["call_type"].take(at), self._changing_calls)
                meanings = MONEY * _is_not_zero(calls["value"], at) | CHANGE * changes
                yield _owners(batch.call_offsets, at), places, meanings

    def _wraps_calls(self, batch: Batch) -> Indices:
        """With no trace, only a wrapper's input can show a Safe's delegatecall."""
        starts = pc.binary_slice(batch.transactions["input"].cast(pa.binary()), 0, 10)
        untraced = np.diff(batch.call_offsets) == 0
        return np.where(untraced, CHANGE * _is_in(starts.cast(pa.string()), self._wrappers), 0)


def _texts(values: Iterable[str]) -> pa.Array:
    return pa.array(list(values), pa.string())


def _among(column: pa.ChunkedArray, wanted: pa.Array) -> Iterator[tuple[Indices, Indices]]:
    """Yield the positions in a column that hold a wanted value, and which each holds, if any."""
    if column.null_count < len(column):
        places = numbers(pc.index_in(column, wanted))
        if len(at := np.flatnonzero(places >= 0)):
            yield at, places[at]


def _is_in(column: pa.ChunkedArray, wanted: pa.Array) -> Indices:
    return numbers(pc.is_in(column, wanted)).astype(np.int64)


def _is_not_zero(column: pa.ChunkedArray, at: Indices) -> Indices:
    return numbers(pc.not_equal(column.take(at), "0").fill_null(False)).astype(np.int64)


def _owners(offsets: Indices, children: Indices) -> Indices:
    return np.asarray(offsets.searchsorted(children, "right") - 1, np.int64)


def _authorizers(transactions: pa.Table) -> Iterator[tuple[int, str]]:
    column = transactions["authorizations"]
    if column.null_count < len(column):
        rows = np.flatnonzero(numbers(column.is_valid()))
        signed = transactions.select(["chain_id", "authorizations"]).take(rows).to_pylist()
        for row, values in zip(rows.tolist(), signed, strict=True):
            yield from ((row, one.account) for one in authorizations_of(values) if one.account)
