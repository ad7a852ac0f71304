"""A batch's transactions as numpy columns, ready for kernels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import hdc
from pipeline.evm.chains import Chains
from pipeline.evm.events import events
from pipeline.evm.facts import behaviour, text
from pipeline.evm.facts.keys import COIN, NO_ADDRESS, MoveKind
from pipeline.evm.facts.kinded import kind_columns, kind_table
from pipeline.evm.facts.logged import Logs
from pipeline.evm.facts.priced import price_columns, with_prices
from pipeline.evm.facts.transfers import creation_columns, move_columns
from pipeline.evm.facts.ways import Ways
from storage.types.batch import Batch, children_of, offsets_of
from storage.types.schema import overlaid

Keys = NDArray[np.uint64]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

DATA_WORDS = 4

_SHIPPED = Chains()
(_OPERATION,) = events("operation")
_READ_FROM_LOGS = ("log_address", "log_event", "log_topic_count", "log_topics", "log_words")

# Each offsets column, and the columns that it divides among the rows.
_RAGGED = {
    "log_offsets": (*_READ_FROM_LOGS, "log_bookkeeping", "log_account"),
    "move_offsets": (
        *("move_log", "move_kind", "move_token", "move_id"),
        *("move_from", "move_to", "move_amount", "move_price", "move_limit"),
    ),
    "made_offsets": ("made_by", "made"),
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
    chain_time: Integers  # the latest time that is believed; 0 before the first
    elapsed: Integers  # (rows, 2): the seconds covered so far, at the head and away from it
    off_head: NDArray[np.bool_]  # far from chain time: a backfill, or a wrong date
    hash_prefix: Keys  # the first eight bytes
    tx_type: Integers
    sender: Keys
    actor: Keys  # the sender, a bundle's first account, or none for a system's transaction
    actor_nonce: Floats
    traced: NDArray[np.bool_]
    callee: Keys  # for a creation, the new contract if the receipt names it
    created: NDArray[np.bool_]
    selector: Integers
    input_size: Integers  # bytes
    nonce: Floats
    value: Floats  # wei
    coin: Keys  # what `move_token` calls the native coin
    coin_price: Floats  # dollars for a wei
    gas_used: Floats
    gas_price: Floats  # wei
    status: NDArray[np.int8]
    log_count: Integers
    kind: NDArray[np.int8]  # see `pipeline.evm.kinds.CODES`
    at_stake: Floats  # dollars; stored as `usd`
    behaviour_id: Keys
    vector_row: Integers  # where the row's fingerprint is in `vectors`

    log_offsets: Integers
    log_address: Keys
    log_event: Keys  # see `keys.event_key`
    log_topic_count: NDArray[np.uint8]
    log_topics: Keys  # (logs, 3): topics 1 to 3, read as addresses
    log_words: Floats  # (logs, 4): the first data words, signed
    log_bookkeeping: NDArray[np.bool_]  # a fee leg, or a log of the native coin
    log_account: Keys  # the account of an ERC-4337 operation; else none

    move_offsets: Integers
    move_log: Integers  # the log's position within its transaction, or see `keys.VALUE_PLACE`
    move_kind: NDArray[np.uint8]  # see `keys.MoveKind`
    move_token: Keys  # for the native coin its wrapped token, or else `keys.COIN`
    move_id: Keys  # a hash of an NFT's id; else 0
    move_from: Keys
    move_to: Keys
    move_amount: Floats  # in the token's smallest unit
    move_price: Floats  # dollars for that unit
    move_limit: Floats  # the largest amount that may be valued at that price

    made_offsets: Integers
    made_by: Keys
    made: Keys  # the contracts that inner calls created

    feature_offsets: Integers
    features: Keys  # see `features`
    contract_offsets: Integers
    contracts: Keys  # the callee and the log emitters

    vectors: Keys  # each distinct fingerprint of the whole batch
    chains: Chains
    batch: Batch  # whole, even in a slice
    first_row: int  # of this slice, in `batch`

    def __len__(self) -> int:
        return len(self.sender)

    @property
    def transactions(self) -> pa.Table:
        """The same rows, for their text."""
        return self.batch.transactions.slice(self.first_row, len(self))

    @classmethod
    def of(cls, batch: Batch, chains: Chains | None = None) -> "Facts":
        """Without `chains`, the shipped profiles hold."""
        chains = chains or _SHIPPED
        columns = _row_columns(batch.transactions) | _log_columns(batch) | creation_columns(batch)
        ways, rows = Ways(chains, columns["chain_id"]), np.arange(len(batch.transactions))
        columns["created"] &= ~ways.among("batch_types", columns["tx_type"], rows)
        columns["traced"] = np.diff(batch.call_offsets) > 0
        log_row = np.repeat(rows, np.diff(batch.log_offsets))
        logs = Logs(batch.logs, log_row, *(columns[name] for name in _READ_FROM_LOGS))
        columns |= move_columns(batch, columns, logs, ways) | _actor_columns(columns, logs, ways)
        columns |= _fingerprint_columns(columns) | price_columns(batch, columns)
        columns["coin"] = ways.wrapped(rows, COIN)
        return cls(**columns, **_vector_columns(columns), chains=chains, batch=batch, first_row=0)

    def priced(self, coin: Floats, price: Floats, most_usd: Floats) -> "Facts":
        """Add each row's and each move's price to a whole batch. Prices that it has stand."""
        batch = with_prices(self.batch, vars(self), coin, price, most_usd)
        return replace(self, batch=batch, **price_columns(batch, vars(self)))

    def with_kinds(self, kind: NDArray[np.int8], at_stake: Floats) -> "Facts":
        """Add each row's kind and dollars at stake to a whole batch."""
        rows = overlaid(self.batch.transactions, kind_table(kind, at_stake))
        batch = replace(self.batch, transactions=rows)
        return replace(self, batch=batch, kind=kind, at_stake=at_stake)

    def usd(self, moves: Integers, amounts: Floats) -> Floats:
        """Value signed amounts, such as net changes, of these moves' assets; NaN if unpriced."""
        within = np.abs(amounts) <= self.move_limit[moves]
        return np.where(within, amounts * self.move_price[moves], np.nan)

    @property
    def move_usd(self) -> Floats:
        within = self.move_amount <= self.move_limit
        return np.where(within, self.move_amount * self.move_price, np.nan)

    def slice(self, start: int, stop: int) -> "Facts":
        """Keep rows `start:stop`; only the offsets are copied."""
        if start == 0 and stop == len(self):
            return self
        whole = vars(self)
        part = {name: whole[name] for name in ("vectors", "chains", "batch")}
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


def _row_columns(rows: pa.Table) -> dict[str, Any]:
    timestamp = _integers(rows["block_time"].cast(pa.timestamp("ms"))) // 1000
    called = text.addresses(rows["to_address"])
    created = called == 0
    input_offsets, input_characters = text.buffers(rows["input"])
    input_size = np.diff(input_offsets).astype(np.int64) // 2 - 1
    selector = text.leading_numbers(input_offsets, input_characters, 8).astype(np.int64)
    return {
        **{name: _integers(rows[name]) for name in ("chain_id", "block_number", "tx_index")},
        **kind_columns(rows),
        **{name: text.floats(rows[name]) for name in ("nonce", "value", "gas_used", "gas_price")},
        "tx_type": _integers(rows["tx_type"]),
        "timestamp": timestamp,
        "chain_time": np.maximum.accumulate(np.maximum(timestamp, 0)),
        "elapsed": np.zeros((len(timestamp), 2), np.int64),  # the clock fills in these two
        "off_head": np.zeros(len(timestamp), np.bool_),
        "hash_prefix": text.leading_numbers(*text.buffers(rows["hash"]), 16),
        "sender": text.addresses(rows["from_address"]),
        "callee": np.where(created, text.addresses(rows["contract_address"]), called),
        "created": created,
        "selector": np.where(created | (input_size < 4), -1, selector),
        "input_size": input_size,
        "status": _integers(rows["status"]).astype(np.int8),
        "log_count": _integers(rows["log_count"]),
    }


def _log_columns(batch: Batch) -> dict[str, Any]:
    signature = text.buffers(batch.logs["topic0"])
    topics = [text.addresses(batch.logs[f"topic{place}"]) for place in (1, 2, 3)]
    topic_count = (np.diff(signature[0]) > 0).astype(np.uint8)
    for topic in topics:
        topic_count += topic != 0
    return {
        "log_offsets": batch.log_offsets,
        "log_address": text.addresses(batch.logs["address"]),
        "log_event": text.leading_numbers(*signature, 16),
        "log_topic_count": topic_count,
        "log_topics": np.stack(topics, axis=1),
        "log_words": text.leading_words(*text.buffers(batch.logs["data"]), DATA_WORDS),
    }


def _actor_columns(known: dict[str, Any], logs: Logs, ways: Ways) -> dict[str, Any]:
    """The fast form of `pipeline.evm.actors`, but for the contracts."""
    system = ways.among("system_senders", known["sender"], np.arange(len(known["sender"])))
    actor = np.where(system, np.uint64(NO_ADDRESS), known["sender"])
    nonce = np.where(system, np.nan, known["nonce"])
    account = np.zeros(len(logs.row), np.uint64)
    at = logs.fitting(_OPERATION, np.uint64(_OPERATION.key))
    at = at[ways.among("entry_points", logs.address[at], logs.row[at]) & ~system[logs.row[at]]]
    account[at] = logs.party(at, _OPERATION.places["account"])
    bundles, firsts = np.unique(logs.row[at], return_index=True)
    counts = logs.words[at[firsts], _OPERATION.places["nonce"].at]
    actor[bundles] = account[at[firsts]]
    nonce[bundles] = np.where((counts >= 0) & (counts < 2.0**64), counts, np.nan)
    return {"actor": actor, "actor_nonce": nonce, "log_account": account}


def _fingerprint_columns(known: dict[str, Any]) -> dict[str, Any]:
    logs = {name: known[name] for name in ("log_event", "log_topic_count", "log_address")}
    log_offsets, log_count = known["log_offsets"], known["log_count"]
    if known["log_bookkeeping"].any():
        telling = np.flatnonzero(~known["log_bookkeeping"])
        logs = {name: column[telling] for name, column in logs.items()}
        log_offsets = np.searchsorted(telling, log_offsets)
        log_count = np.minimum(log_count, np.diff(log_offsets))
    tokens = np.flatnonzero(known["move_kind"] < MoveKind.COIN)
    scalars = ("created", "input_size", "selector", "gas_used", "value", "status")
    features, feature_offsets, ids = behaviour.behaviours(
        behaviour.scalar_features(**{name: known[name] for name in scalars}, log_count=log_count),
        known["sender"],
        # Not every source names a created contract, so it has no role in the fingerprint.
        np.where(known["created"], np.uint64(0), known["callee"]),
        log_offsets,
        logs["log_event"],
        logs["log_topic_count"],
        np.searchsorted(tokens, known["move_offsets"]),
        *(known[name][tokens] for name in ("move_kind", "move_from", "move_to")),
    )
    contracts, contract_offsets = behaviour.touched_contracts(
        known["callee"], log_offsets, logs["log_address"]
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
