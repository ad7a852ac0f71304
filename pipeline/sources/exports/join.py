"""Join a window of rows into a batch: whole blocks where the rows show it, loose ones otherwise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sources.exports.columns import LINE_BITS, Dataset
from pipeline.sources.exports.logs import Owners, settle_logs
from pipeline.sources.exports.tally import Tally
from pipeline.sources.exports.window import (
    Mask,
    Origins,
    Window,
    first_known,
    heights_of,
    kept,
    merged,
    numbers,
    positions,
    taken,
    truths,
)
from storage.types.batch import (
    LOG_SCHEMA,
    RECORD_SCHEMA,
    TRANSACTION_SCHEMA,
    Batch,
    Indices,
    RecordKind,
    offsets_of,
    table_of,
)
from storage.write.contradictions import COMPARED_IN_LOGS, FIXED_FACTS, FIXED_IN_HEADERS

_COPIED = ("block_number", "hash", "from_address", "to_address", "nonce", "value", "input", "gas")


def join_window(window: Window, origins: Origins, tally: Tally) -> Iterator[Batch]:
    window = window.with_chains(origins).with_log_hashes().with_codes()
    for dataset, table in ((Dataset.LOGS, window.logs), (Dataset.RECEIPTS, window.receipts)):
        is_read = table["address" if dataset is Dataset.LOGS else "hash"].is_valid()
        alone = truths(table["code"].is_null()) & truths(pc.or_(is_read, table["hash"].is_valid()))
        tally.alone(dataset, table.select(["block_number", "arrival"]).filter(alone))
    transactions, blocks = (_with_chain(t, tally) for t in (window.transactions, window.blocks))
    window = replace(window, transactions=transactions, blocks=blocks)
    chains = np.union1d(numbers(transactions["chain_id"]), numbers(blocks["chain_id"]))
    for chain_id in chains.tolist():
        for branch in window.agreeing("chain_id", chain_id).branches():
            if len(branch.transactions) + len(branch.blocks):
                yield _Join(branch, chain_id, origins, tally).batch()


def _with_chain(table: pa.Table, tally: Tally) -> pa.Table:
    has_chain = truths(table["chain_id"].is_valid())
    tally.chainless(table["arrival"].to_numpy()[~has_chain])
    return kept(table, has_chain)


class _Join:
    """One chain, with one block a height. A block's position is its place in `heights`."""

    def __init__(self, window: Window, chain_id: int, origins: Origins, tally: Tally) -> None:
        self.chain_id, self.origins, self.tally = chain_id, origins, tally
        self.heights = np.union1d(heights_of(window.transactions), heights_of(window.blocks))
        self.rejects: list[Batch] = []
        blocks, keys = window.blocks, self._block_of(window.blocks)
        if not np.diff(np.sort(keys)).all():
            blocks, keys = self._uncontradicted(
                blocks, keys, FIXED_IN_HEADERS, "block {block_number}"
            )
        blocks, keys = merged(blocks, keys)
        self.blocks = taken(blocks, positions(np.arange(len(self.heights)), keys))

        rows, keys = self._agreed(window.transactions)
        order = np.lexsort((numbers(rows["tx_index"]), heights_of(rows)))
        self.rows, self._keys = taken(rows, order), keys[order]
        self.block_of_row = self._block_of(self.rows)
        self.counts = np.bincount(self.block_of_row, minlength=len(self.heights))
        self.block_hashes = self._of_blocks("block_hash", self.rows)

        receipts, keys = self._agreed(self._of_these_blocks(window.receipts))
        self.receipts = taken(receipts, positions(self._keys, keys))
        self.logs = self._agreed_logs(self._of_these_blocks(window.logs))

    def _agreed(self, table: pa.Table) -> tuple[pa.Table, Indices]:
        """Merge the rows of each transaction, but reject one that contradicts an earlier one."""
        keys = self._key_of(table)
        if np.diff(np.sort(keys)).all():
            return table, keys
        return merged(*self._uncontradicted(table, keys, FIXED_FACTS, "{hash}"))

    def _agreed_logs(self, logs: pa.Table) -> pa.Table:
        """Reject a log that is not the earlier one at its place. A mere repeat goes later."""
        owner, place = positions(self._key_of(logs), self._keys), numbers(logs["place_in_receipt"])
        index = np.where(place >= 0, place, numbers(logs["log_index"]))
        keys = owner << 33 | (place >= 0).astype(np.int64) << 32 | index
        keys[(owner < 0) | (index >> 32 != 0)] = -1
        if np.diff(np.sort(keys[keys >= 0])).all():
            return logs
        return self._uncontradicted(logs, keys, COMPARED_IN_LOGS, "log {log_index} of {hash}")[0]

    def _uncontradicted(
        self, table: pa.Table, keys: Indices, facts: tuple[str, ...], subject: str
    ) -> tuple[pa.Table, Indices]:
        """Keep the rows that agree with the earlier ones of their key, and reject the others."""
        order = np.argsort(numbers(table["arrival"]), kind="stable")
        table, keys = table.take(order), keys[order]
        groups, agrees = np.unique(keys, return_inverse=True)[1], np.ones(len(keys), bool)
        for name in (name for name in facts if name in table.column_names):
            first = first_known(table[name], np.where(agrees, groups, -1), len(keys)).take(groups)
            differs = truths(pc.not_equal(table[name], first)) & agrees & (keys >= 0)
            for row in table.filter(differs).to_pylist():
                file, line = divmod(row["arrival"], 2**LINE_BITS)
                named, source = subject.format_map(row), self.origins.names[file]
                cause = f"the row contradicts the {name} in an earlier row of {named}"
                self.rejects.append(
                    Batch.reject(source=source, line=line, cause=cause, excerpt=named)
                )
            agrees &= ~differs
        return kept(table, agrees), keys[agrees]

    def _block_of(self, table: pa.Table) -> Indices:
        return positions(heights_of(table), self.heights)

    def _key_of(self, table: pa.Table) -> Indices:
        """Name a row's transaction by hash and height, since a reorg can mine it twice."""
        code, block = numbers(table["code"]), self._block_of(table)
        return np.where((code < 0) | (block < 0), -1, block << 32 | code)

    def _of_blocks(self, name: str, table: pa.Table, block: Indices | None = None) -> pa.Array:
        """Take a fact of each block from its own row, or else from a row of `table`."""
        if not self.blocks[name].null_count:
            return self.blocks[name]
        block = self.block_of_row if block is None else block
        return pc.coalesce(self.blocks[name], first_known(table[name], block, len(self.heights)))

    def _of_these_blocks(self, table: pa.Table) -> pa.Table:
        """Leave out the rows that name another block at the same height."""
        if table["block_hash"].null_count == len(table):
            return table
        block = self._block_of(table)
        expected = self.block_hashes.take(pa.array(block, mask=block < 0))
        return kept(table, truths(pc.equal(table["block_hash"], expected), default=True))

    def batch(self) -> Batch:
        log_block = self._block_of(self.logs)
        owner = positions(self._key_of(self.logs), self._keys)
        lists_logs = numbers(self.receipts["lists_logs"]) == 1
        owners = Owners(self.block_of_row, numbers(self.rows["tx_index"]), lists_logs)
        log_rows, known = settle_logs(self.logs, log_block, owner, owners, self._logless())
        log_counts = np.bincount(owner[log_rows], minlength=len(self.rows)).astype(np.int32)

        block_facts = {
            name: pc.coalesce(
                self._of_blocks(name, self.rows),
                self._of_blocks(name, self.receipts),
                self._of_blocks(name, self.logs, np.where(owner < 0, -1, log_block)),
            )
            for name in ("block_hash", "timestamp")
        }
        transactions = self._transactions(block_facts, pa.array(log_counts, mask=~known))
        lacks_logs = ~known & (numbers(self.rows["has_stored_logs"]) != 1)
        partial = len(np.unique(owner[np.append(lacks_logs, False)[owner]]))
        self.tally.joined(transactions, without_logs=int(lacks_logs.sum()), partial=partial)
        logs = taken(self.logs.select(LOG_SCHEMA.names), log_rows)
        batch = Batch(self._records(block_facts, transactions), transactions, logs)
        return Batch.concat([batch, *self.rejects])

    def _logless(self) -> Mask:
        by_bloom = self.blocks["has_logs"]
        is_empty = ~truths(by_bloom, default=True) & self.origins.has_logs
        return is_empty | (self.origins.covers(self.heights, self.chain_id) & ~truths(by_bloom))

    def _transactions(self, block_facts: dict[str, pa.Array], log_counts: pa.Array) -> pa.Table:
        rows, receipts = self.rows, self.receipts
        times = block_facts["timestamp"].cast(pa.timestamp("s")).cast(pa.timestamp("ms"))
        columns = {
            **{name: rows[name] for name in (*_COPIED, "chain_id", "tx_index", "tx_type")},
            **{name: pc.coalesce(receipts[name], rows[name]) for name in ("gas_used", "status")},
            "block_hash": block_facts["block_hash"].take(self.block_of_row),
            "block_time": times.take(self.block_of_row),
            "gas_price": pc.coalesce(receipts["paid"], rows["paid"], rows["gas_price"]),
            "contract_address": pc.coalesce(receipts["created"], rows["created"]),
            "log_count": log_counts,
            "extra_fee": pc.coalesce(receipts["extra_fee"], rows["extra_fee"]),
            "mint": rows["mint"],
            "authorizations": rows["authorizations"],
        }
        return table_of(columns, TRANSACTION_SCHEMA)

    def _records(self, block_facts: dict[str, pa.Array], transactions: pa.Table) -> pa.Table:
        count = len(self.heights)
        is_whole = self._whole(transactions) & truths(block_facts["block_hash"].is_valid())
        arrivals = numbers(
            pc.coalesce(
                self.blocks["arrival"], first_known(self.rows["arrival"], self.block_of_row, count)
            )
        )
        header = ("parent_hash", "miner", "gas_used", "gas_limit", "base_fee_per_gas")
        columns = {
            **{field.name: pa.nulls(count, field.type) for field in RECORD_SCHEMA},
            **{name: self.blocks[name] for name in header},
            **block_facts,
            "kind": np.where(is_whole, RecordKind.BLOCK, RecordKind.LOOSE).astype(np.uint8),
            "chain_id": np.full(count, self.chain_id),
            "block_number": self.heights,
            "tx_count": self.counts.astype(np.int32),
            "source": self.origins.of(arrivals, self.origins.names, pa.string()),
            "line": arrivals & (2**LINE_BITS - 1),
        }
        is_kept = is_whole | (self.counts > 0)
        self.tally.alone(Dataset.BLOCKS, self.blocks.filter(~is_kept))
        return kept(pa.table(columns, RECORD_SCHEMA), is_kept)

    def _whole(self, transactions: pa.Table) -> Mask:
        """A block is whole if its count of transactions is met; or, for cryo, its gas."""
        offsets = offsets_of(self.counts)

        def sums(values: Indices) -> Indices:
            return np.diff(offsets_of(values)[offsets])

        stated = numbers(self.blocks["tx_count"])
        gas = numbers(self.blocks["gas_used"].cast(pa.int64(), safe=False))
        used = numbers(transactions["gas_used"].cast(pa.int64(), safe=False))
        places = np.arange(len(used)) - offsets[self.block_of_row]
        is_odd = (used < 0) | (numbers(transactions["tx_index"]) != places)
        by_gas = (sums(used) == gas) & (sums(is_odd.astype(np.int64)) == 0)
        by_count = (stated == self.counts) & ((stated > 0) | (gas <= 0))
        return np.asarray(np.where(stated >= 0, by_count, by_gas))
