"""The scores of the rows that reorgs took away most recently, for when they come back."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files.keys import KeyRun, Keys, hash_keys, lookup, pairs_of, sort_pairs
from storage.read.shard import Snapshot
from storage.types.batch import Indices
from storage.types.schema import SCORES, from_ipc, numbers, schema_of, to_ipc

MOST_ORPHANS = 50_000
ORPHAN_COLUMNS = ("chain_id", "hash", "log_count", *SCORES.names)


class Orphans:
    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows

    @classmethod
    def load(cls, snapshot: Snapshot) -> "Orphans":
        if snapshot.head.orphans:
            return cls(from_ipc(snapshot.blob(snapshot.head.orphans)))
        return cls(schema_of("transactions", ORPHAN_COLUMNS).empty_table())

    def encode(self) -> memoryview:
        return to_ipc(self.rows[-MOST_ORPHANS:].combine_chunks())

    def plus(self, rows: pa.Table) -> "Orphans":
        rows = rows.drop_columns(["seq", "block_number"])
        return Orphans(pa.concat_tables([self.rows, rows], promote_options="default"))

    @cached_property
    def _run(self) -> KeyRun:
        positions = np.arange(self.rows.num_rows)
        return KeyRun(sort_pairs([pairs_of(hash_keys(self.rows["hash"]), positions)]))

    def find(self, transactions: pa.Table, keys: Keys) -> Indices:
        """Give each transaction's latest place in `rows`, or -1."""
        found = np.full(len(keys), -1)
        if self.rows.num_rows:
            asked, places = lookup([self._run], keys)
            for name in ("chain_id", "hash"):
                equal = pc.equal(transactions[name].take(asked), self.rows[name].take(places))
                same = numbers(equal).astype(np.bool_)
                asked, places = asked[same], places[same]
            np.maximum.at(found, asked, places)
        return found
