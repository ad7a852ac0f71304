"""A batch's transactions as numpy columns, ready for kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import hdc
from pipeline.evm.facts import behaviour, text
from pipeline.evm.facts.moves import token_moves
from storage.types.batch import Batch, children_of, offsets_of

Keys = NDArray[np.uint64]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

DATA_WORDS = 4

# Each offsets column, and the columns that it divides among the rows.
_RAGGED = {
    "log_offsets": ("log_address", "log_event", "log_topic_count", "log_topics", "log_words"),
    "move_offsets": ("move_log", "move_kind", "move_token", "move_from", "move_to", "move_amount"),
    "feature_offsets": ("features",),
    "contract_offsets": ("contracts",),
}


@dataclass(frozen=True, eq=False)
class Facts:
    """Contiguous, writable arrays that no reader may change. Addresses are `keys.address_key`s.

    Row i owns logs `log_offsets[i]:log_offsets[i + 1]`, and likewise moves, features and
    contracts; offsets start at 0. An unknown integer is -1 and an unknown float is NaN.
    """

    chain_id: Integers
    block_number: Integers
    tx_index: Integers
    timestamp: Integers  # Unix seconds, as given
    chain_time: Integers  # the highest timestamp so far; 0 before the first
    hash_prefix: Keys  # the first eight bytes
    sender: Keys
    callee: Keys  # for a creation, the new contract if the receipt names it
    created: NDArray[np.bool_]
    selector: Integers
    input_size: Integers  # bytes
    nonce: Floats
    value: Floats  # wei
    gas_used: Floats
    gas_price: Floats  # wei
    status: NDArray[np.int8]
    log_count: Integers
    behaviour_id: Keys
    vector_row: Integers  # where the row's fingerprint is in `vectors`

    log_offsets: Integers
    log_address: Keys
    log_event: Keys  # see `keys.event_key`
    log_topic_count: NDArray[np.uint8]
    log_topics: Keys  # (logs, 3): topics 1 to 3, read as addresses
    log_words: Floats  # (logs, 4): the first data words, signed

    move_offsets: Integers
    move_log: Integers  # the log's position within its transaction
    move_kind: NDArray[np.uint8]  # see `keys.MoveKind`
    move_token: Keys
    move_from: Keys
    move_to: Keys
    move_amount: Floats  # in the token's smallest unit

    feature_offsets: Integers
    features: Keys  # see `features`
    contract_offsets: Integers
    contracts: Keys  # the callee and the log emitters

    # Each distinct fingerprint of the whole batch. The next batch may overwrite them.
    vectors: Keys
    batch: Batch  # whole, even in a slice
    first_row: int  # of this slice, in `batch`

    def __len__(self) -> int:
        return len(self.sender)

    @property
    def transactions(self) -> pa.Table:
        """The same rows, for their text."""
        return self.batch.transactions.slice(self.first_row, len(self))

    @classmethod
    def of(cls, batch: Batch) -> "Facts":
        columns = _row_columns(batch.transactions) | _log_columns(batch)
        columns |= _move_columns(columns)
        columns |= _fingerprint_columns(columns)
        return cls(**columns, **_vector_columns(columns), batch=batch, first_row=0)

    def slice(self, start: int, stop: int) -> "Facts":
        """Keep rows `start:stop`; only the offsets are copied."""
        if start == 0 and stop == len(self):
            return self
        whole = vars(self)
        part = {name: whole[name] for name in ("vectors", "batch")}
        part["first_row"] = self.first_row + start
        for name, children in _RAGGED.items():
            offsets = whole[name][start : stop + 1]
            first, last = int(offsets[0]), int(offsets[-1])
            part[name] = offsets - first
            part |= {child: whole[child][first:last] for child in children}
        rows = {name: column[start:stop] for name, column in whole.items() if name not in part}
        return Facts(**rows, **part)

    def fingerprints(self) -> pa.Table:
        """Return the columns that are stored with each row."""
        return pa.table(
            {
                "behaviour_id": self.behaviour_id,
                "features": _lists(self.feature_offsets, self.features),
                "contracts": _lists(self.contract_offsets, self.contracts),
            }
        )


def _lists(offsets: Integers, items: Keys) -> pa.ListArray:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items)


def _integers(column: pa.ChunkedArray) -> Integers:
    return np.array(column.cast(pa.int64()).fill_null(-1), np.int64)


def _floats(column: pa.ChunkedArray) -> Floats:
    return np.array(column.cast(pa.float64(), safe=False).fill_null(np.nan), np.float64)


def _addresses(column: pa.ChunkedArray) -> Keys:
    return text.address_keys(*text.buffers(column))


def _row_columns(rows: pa.Table) -> dict[str, Any]:
    timestamp = _integers(rows["block_time"].cast(pa.timestamp("ms"))) // 1000
    called = _addresses(rows["to_address"])
    created = called == 0
    input_offsets, input_characters = text.buffers(rows["input"])
    input_size = np.diff(input_offsets).astype(np.int64) // 2 - 1
    selector = text.leading_numbers(input_offsets, input_characters, 8).astype(np.int64)
    return {
        **{name: _integers(rows[name]) for name in ("chain_id", "block_number", "tx_index")},
        **{name: _floats(rows[name]) for name in ("nonce", "value", "gas_used", "gas_price")},
        "timestamp": timestamp,
        "chain_time": np.maximum.accumulate(np.maximum(timestamp, 0)),
        "hash_prefix": text.leading_numbers(*text.buffers(rows["hash"]), 16),
        "sender": _addresses(rows["from_address"]),
        "callee": np.where(created, _addresses(rows["contract_address"]), called),
        "created": created,
        "selector": np.where(created | (input_size < 4), -1, selector),
        "input_size": input_size,
        "status": _integers(rows["status"]).astype(np.int8),
        "log_count": _integers(rows["log_count"]),
    }


def _log_columns(batch: Batch) -> dict[str, Any]:
    signature = text.buffers(batch.logs["topic0"])
    topics = [_addresses(batch.logs[f"topic{place}"]) for place in (1, 2, 3)]
    topic_count = (np.diff(signature[0]) > 0).astype(np.uint8)
    for topic in topics:
        topic_count += topic != 0
    return {
        "log_offsets": batch.log_offsets,
        "log_address": _addresses(batch.logs["address"]),
        "log_event": text.leading_numbers(*signature, 16),
        "log_topic_count": topic_count,
        "log_topics": np.stack(topics, axis=1),
        "log_words": text.leading_words(*text.buffers(batch.logs["data"]), DATA_WORDS),
    }


def _move_columns(known: dict[str, Any]) -> dict[str, Any]:
    logs, kinds, payers, receivers, amounts = token_moves(
        known["log_event"], known["log_topic_count"], known["log_topics"], known["log_words"]
    )
    offsets = np.searchsorted(logs, known["log_offsets"])
    return {
        "move_offsets": offsets,
        "move_log": logs - np.repeat(known["log_offsets"][:-1], np.diff(offsets)),
        "move_kind": kinds,
        "move_token": known["log_address"][logs],
        "move_from": payers,
        "move_to": receivers,
        "move_amount": amounts,
    }


def _fingerprint_columns(known: dict[str, Any]) -> dict[str, Any]:
    scalars = ("created", "input_size", "selector", "gas_used", "value", "log_count", "status")
    features, feature_offsets, ids = behaviour.behaviours(
        behaviour.scalar_features(**{name: known[name] for name in scalars}),
        known["sender"],
        # Not every source names a created contract, so it has no role in the fingerprint.
        np.where(known["created"], np.uint64(0), known["callee"]),
        *(known[name] for name in ("log_offsets", "log_event", "log_topic_count")),
        *(known[name] for name in ("move_offsets", "move_kind", "move_from", "move_to")),
    )
    contracts, contract_offsets = behaviour.touched_contracts(
        known["callee"], known["log_offsets"], known["log_address"]
    )
    return {
        "behaviour_id": ids,
        "features": features,
        "feature_offsets": feature_offsets,
        "contracts": contracts,
        "contract_offsets": contract_offsets,
    }


def _vector_columns(known: dict[str, Any]) -> dict[str, Any]:
    _, examples, rows = np.unique(known["behaviour_id"], return_index=True, return_inverse=True)
    offsets = known["feature_offsets"]
    vectors = hdc.encode(
        known["features"][children_of(offsets, examples)],
        offsets_of(np.diff(offsets)[examples]),
    )
    return {"vectors": vectors, "vector_row": rows}
