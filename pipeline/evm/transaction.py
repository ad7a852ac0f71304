"""Stored rows as plain dictionaries, found by the hashes that users paste."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.core.errors import NotFoundError, UsageError
from pipeline.evm.names import Names
from storage import Store
from storage.types.batch import Batch, Indices

Row = dict[str, Any]

# Neighbouring rows are read together, so a sample is taken in runs.
_SAMPLE_RUNS, _RUN_ROWS = 24, 8


@dataclass(frozen=True)
class Transaction:
    """A whole stored transaction. Its `block_time` is in Unix seconds."""

    row: Row
    logs: list[Row]
    calls: list[Row] = field(default_factory=list)  # in pre-order; none if it is not traced

    def function(self, names: Names) -> str | None:
        """The called function's name, else its selector."""
        selector = (self.row["input"] or "")[:10]
        if self.row["to_address"] is None or len(selector) < 10:
            return None
        return names.function(selector) or selector

    def touches(self) -> set[str]:
        """Every address that a watch or `--touching` can match."""
        found = {self.row[key] for key in ("from_address", "to_address", "contract_address")}
        for log in self.logs:
            topics = (log[key] for key in ("topic1", "topic2", "topic3"))
            found.update(["0x" + topic[-40:] for topic in topics if topic], [log["address"]])
        return found - {None}


def unpack(batch: Batch) -> list[Transaction]:
    table = batch.transactions
    # Python's dates end in the year 9999, and a chain's need not.
    times = table["block_time"].cast(pa.timestamp("ms")).cast(pa.int64()).to_pylist()
    rows = table.drop_columns("block_time").to_pylist()
    children = _grouped(batch.logs, batch.log_offsets), _grouped(batch.calls, batch.call_offsets)
    return [
        Transaction({**row, "block_time": None if time is None else time // 1000}, logs, calls)
        for row, time, logs, calls in zip(rows, times, *children, strict=True)
    ]


def _grouped(table: pa.Table, offsets: Indices) -> list[list[Row]]:
    rows = table.to_pylist()
    return [rows[first:last] for first, last in pairwise(offsets.tolist())]


Unpacker = Callable[[Batch], list[Transaction]]


def find_all(
    store: Store, hashes: Iterable[str], chain_id: int | None, read: Unpacker = unpack
) -> dict[str, list[Transaction]]:
    """Find each hash on every chain that has it. Hashes that no chain has are left out."""
    found: dict[str, list[Transaction]] = {}
    for stored in read(store.find(list(dict.fromkeys(hashes)), chain_id=chain_id)):
        found.setdefault(stored.row["hash"], []).append(stored)
    return found


def find_each(
    store: Store, hashes: Iterable[str], chain_id: int | None, read: Unpacker = unpack
) -> list[Transaction]:
    wanted = [checked_hex(text, "transaction hash", 64) for text in hashes]
    found = find_all(store, wanted, chain_id, read)
    for tx_hash in wanted:
        if tx_hash not in found:
            where = "" if chain_id is None else f" on chain {chain_id}"
            raise NotFoundError(f"{store.path} holds no transaction {tx_hash}{where}")
    return [only(found[tx_hash]) for tx_hash in wanted]


def sample(store: Store) -> Iterator[Transaction]:
    """Take about 200 rows, evenly from first to last."""
    shards = [shard for shard in store.status().shards if shard.transactions]
    for shard in shards:
        runs = math.ceil(_SAMPLE_RUNS * shard.transactions / sum(s.transactions for s in shards))
        # Counted from the end, because pruning leaves few of the early numbers in use.
        starts = shard.next_seq - shard.transactions + np.arange(runs) * shard.transactions // runs
        seqs = np.add.outer(starts, range(_RUN_ROWS)).ravel()
        yield from unpack(store.fetch_rows(shard.shard, seqs))


def only(twins: list[Transaction]) -> Transaction:
    """A transaction signed for no chain in particular can be mined on several."""
    if len(twins) > 1:
        chains = " and ".join(sorted(str(twin.row["chain_id"]) for twin in twins))
        raise UsageError(f"{twins[0].row['hash']} is stored on chains {chains}; name the chain")
    return twins[0]


def checked_hex(text: str, what: str, digits: int) -> str:
    """Take a hash or an address in any case, bare or as a block explorer's link.

    >>> checked_hex(" https://etherscan.io/address/0xAB12#code", "address", 4)
    '0xab12'
    """
    pattern = rf"(?:https?://\S+/)?(?:0x)?([0-9a-f]{{{digits}}})(?:[/#?]\S*)?"
    match = re.fullmatch(pattern, str(text).strip(), re.IGNORECASE | re.ASCII)
    if match is None:
        raise UsageError(f"{str(text)[:80]!r} is no {what}: expected 0x and {digits} hex digits")
    return "0x" + match[1].lower()


def is_address(text: str) -> bool:
    """Tell an address from a hash, however `checked_hex` takes them."""
    try:
        return bool(checked_hex(text, "address", 40))
    except UsageError:
        return False
