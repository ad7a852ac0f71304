"""Finds the rows of a batch that touch any monitored address, with no loop over the rest."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.evm.calls.authorizations import authorizations_of
from pipeline.evm.events import TRANSFERS, topics
from storage import Batch
from storage.types.batch import Indices
from storage.types.schema import numbers


class Lookup:
    def __init__(self, addresses: list[str], reads_authorizations: bool) -> None:
        self._addresses = addresses
        self._plain = pa.array(addresses, pa.string())
        self._padded = pa.array([f"0x{each[2:]:0>64}" for each in addresses], pa.string())
        self._bare = pa.array([each[2:] for each in addresses], pa.string())
        self._transfers = pa.array(topics(*TRANSFERS), pa.string())
        self._reads_authorizations = reads_authorizations

    def hits(self, batch: Batch) -> dict[int, set[str]]:
        """Give the monitored addresses that each such row touches, in the order of the rows."""
        found: dict[int, set[str]] = {}
        for rows, places in self._matches(batch) if self._addresses else ():
            for row, place in zip(rows.tolist(), places.tolist(), strict=True):
                found.setdefault(row, set()).add(self._addresses[place])
        if self._reads_authorizations:
            for row, account in _authorizers(batch.transactions):
                if account in self._addresses:
                    found.setdefault(row, set()).add(account)
        return dict(sorted(found.items()))

    def _matches(self, batch: Batch) -> Iterator[tuple[Indices, Indices]]:
        for name in ("from_address", "to_address", "contract_address"):
            yield _among(batch.transactions[name], self._plain)
        logs, calls = batch.logs, batch.calls
        for column, wanted, offsets in (
            (logs["address"], self._plain, batch.log_offsets),
            *((logs[f"topic{at}"], self._padded, batch.log_offsets) for at in (1, 2, 3)),
            (calls["from_address"], self._plain, batch.call_offsets),
            (calls["to_address"], self._plain, batch.call_offsets),
        ):
            children, places = _among(column, wanted)
            yield offsets.searchsorted(children, "right") - 1, places
        # A few early tokens index nothing, and name the parties of a transfer in its data.
        unindexed = pc.and_(logs["topic1"].is_null(), pc.is_in(logs["topic0"], self._transfers))
        if len(children := np.flatnonzero(numbers(unindexed))):
            data = logs["data"].take(children)
            for start in (26, 90):
                at, places = _among(pc.utf8_slice_codeunits(data, start, start + 40), self._bare)
                yield batch.log_offsets.searchsorted(children[at], "right") - 1, places


def _among(column: pa.ChunkedArray, wanted: pa.Array) -> tuple[Indices, Indices]:
    """Give the positions in a column that hold a wanted value, and which each holds."""
    if column.null_count == len(column):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    places = numbers(pc.index_in(column, wanted))
    at = np.flatnonzero(places >= 0)
    return at, places[at]


def _authorizers(transactions: pa.Table) -> Iterator[tuple[int, str]]:
    column = transactions["authorizations"]
    if column.null_count < len(column):
        rows = np.flatnonzero(numbers(column.is_valid()))
        signed = transactions.select(["chain_id", "authorizations"]).take(rows).to_pylist()
        for row, values in zip(rows.tolist(), signed, strict=True):
            yield from ((row, one.account) for one in authorizations_of(values) if one.account)
