"""Looking for a commit's transactions in the other shards of a spread chain."""

import numpy as np
import pyarrow as pa

from storage.files.keys import Keys, hash_keys
from storage.read.duplicates import NO_CLAIMS, make_claims, update_claims
from storage.read.reader import StoreReader
from storage.types.batch import Indices
from storage.types.ranges import Ranges
from storage.types.schema import numbers
from storage.write.manifest_writer import Ledger


class SiblingSearch:
    """Look before the commit and again after it: of two racing shards, one then sees the other."""

    def __init__(
        self, store: StoreReader, ledger: Ledger, rows: pa.Table, keys: Keys, stamp: int
    ) -> None:
        self._ledger, self._rows, self._keys, self._stamp = ledger, rows, keys, stamp
        chains = np.unique(numbers(rows["chain_id"])).tolist() if store.spread > 1 else []
        others = {shard for chain in chains for shard in store.shards_of(chain)}
        self._searched = dict.fromkeys(others - {ledger.shard.number}, 0)  # up to which seq

    def claims(self) -> Indices:
        """Claim the twins in each shard that has taken rows since the last look."""
        claims, rows = [NO_CLAIMS], self._rows
        for number, searched in self._searched.items():
            sibling = self._ledger.everyone[number].snapshot()
            if sibling.head.next_seq > searched:
                self._searched[number] = sibling.head.next_seq
                asked, found = sibling.locate(rows["hash"], ["chain_id"], self._keys)
                own, twins = numbers(rows["seq"])[asked], numbers(found["seq"])
                same = numbers(found["chain_id"]) == numbers(rows["chain_id"])[asked]
                claims.append(make_claims(own[same], self._stamp, number, twins[same]))
        return np.concatenate(claims)

    def claim_latecomers(self) -> None:
        if len(claims := self.claims()):
            with self._ledger.edit() as edit:
                update_claims(edit.catalog, edit.shard, claims, Ranges())
            self._ledger.publish()


def finish_last_search(store: StoreReader, ledger: Ledger) -> None:
    """Take the second look that a crash just after the last commit may have prevented."""
    snapshot = ledger.shard.snapshot()
    if store.spread > 1 and snapshot.head.segments:
        header = snapshot.frames(snapshot.head.segments[-1])[-1].header
        rows = snapshot.fetch(np.arange(header.seqs[0], header.seqs[1] + 1), ["chain_id", "hash"])
        SiblingSearch(store, ledger, rows, hash_keys(rows["hash"]), header.stamp).claim_latecomers()
