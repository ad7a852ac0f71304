"""Telling a record that says less of a transaction from one that says something else.

Honest sources differ on a gas price (the cap or the price paid), a type, a fee, a time, and on
how they number transactions and logs, so none of these is compared.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.types.batch import Batch, Indices, children_of
from storage.types.ranges import Mask
from storage.types.schema import numbers

_SIGNED = ("from_address", "to_address", "value", "nonce", "input", "gas")  # fixed by the hash
_OUTCOME = ("status", "gas_used", "contract_address")  # fixed by the block
FIXED_FACTS = (*_SIGNED, *_OUTCOME)
COMPARED = (*FIXED_FACTS, "block_number", "log_count")
COMPARED_IN_LOGS = ("address", "topic0", "topic1", "topic2", "topic3", "data")
# Nodes of a chain with signers differ on the miner.
FIXED_IN_HEADERS = ("parent_hash", "timestamp", "gas_used", "gas_limit", "base_fee_per_gas")


def contradictions(new: Batch, ours: Indices, old: Batch, theirs: Indices) -> dict[int, str]:
    """Compare rows `ours` with rows `theirs`; give a cause for each of ours that disagrees."""
    said, held = (
        _taken(new.transactions, COMPARED, ours),
        _taken(old.transactions, COMPARED, theirs),
    )
    level = ~_unequal(said["block_number"], held["block_number"])
    faults: dict[int, str] = {}
    for name in FIXED_FACTS:
        differs = _unequal(said[name], held[name]) & (level | (name in _SIGNED))
        if name == "to_address":
            differs |= _creates(said) & ~_null(held[name]) | _creates(held) & ~_null(said[name])
        for pair in np.flatnonzero(differs).tolist():
            values = (str(rows[name][pair].as_py()) for rows in (said, held))
            faults.setdefault(pair, "its {} is {:.80}, not {:.80}".format(name, *values))
    logged = np.flatnonzero(
        level & (numbers(said["log_count"]) > 0) & (numbers(held["log_count"]) > 0)
    )
    for pair in logged[_other_logs(new, ours[logged], old, theirs[logged])].tolist():
        faults.setdefault(pair, "its logs are others")
    hashes = new.transactions["hash"]
    return {
        int(ours[pair]): f"the record contradicts what is stored of {hashes[ours[pair]]}: {fault}"
        for pair, fault in faults.items()
    }


def _taken(table: pa.Table, names: tuple[str, ...], rows: Indices) -> pa.Table:
    table = table.select(names)
    return table if np.array_equal(rows, np.arange(len(table))) else table.take(rows)


def _unequal(one: pa.ChunkedArray, other: pa.ChunkedArray) -> Mask:
    return numbers(pc.not_equal(one, other), False).astype(np.bool_)


def _null(column: pa.ChunkedArray) -> Mask:
    return numbers(column.is_null()).astype(np.bool_)


def _creates(rows: pa.Table) -> Mask:
    """Mark the rows whose lack of a callee is a fact, and not ignorance."""
    return _null(rows["to_address"]) & ~_null(rows["contract_address"])


def _other_logs(new: Batch, ours: Indices, old: Batch, theirs: Indices) -> Mask:
    """Mark the pairs in which neither has all the logs of the other."""
    counts = np.diff(new.log_offsets)[ours]
    doubtful: Mask = counts != np.diff(old.log_offsets)[theirs]
    alike = np.flatnonzero(~doubtful)
    said = _taken(new.logs, COMPARED_IN_LOGS, children_of(new.log_offsets, ours[alike]))
    held = _taken(old.logs, COMPARED_IN_LOGS, children_of(old.log_offsets, theirs[alike]))
    owners = np.repeat(alike, counts[alike])
    for name in COMPARED_IN_LOGS:
        if not said[name].equals(held[name]):
            lacks = _null(said[name]) != _null(held[name])
            doubtful[owners[_unequal(said[name], held[name]) | lacks]] = True
    for pair in np.flatnonzero(doubtful).tolist():
        doubtful[pair] = not _nested(_logs_of(new, ours[pair]), _logs_of(old, theirs[pair]))
    return doubtful


def _logs_of(batch: Batch, row: int) -> pa.Table:
    return batch.logs.select(COMPARED_IN_LOGS)[batch.log_offsets[row] : batch.log_offsets[row + 1]]


def _nested(*both: pa.Table) -> bool:
    if any(logs["data"].null_count for logs in both):
        both = tuple(logs.drop_columns("data") for logs in both)
    one, other = (Counter(zip(*logs.to_pydict().values(), strict=True)) for logs in both)
    return one <= other or other <= one
