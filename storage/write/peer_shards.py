"""Looking for a commit's transactions in the other shards of a spread chain."""

import numpy as np
import pyarrow as pa

from storage.files.keys import Keys, hash_keys
from storage.read.duplicates import (
    NO_SUPERSESSIONS,
    YIELDS,
    make_supersessions,
    standing,
    update_supersessions,
    warn_of_twins,
)
from storage.read.reader import StoreReader
from storage.types.batch import Indices
from storage.types.ranges import Ranges
from storage.types.schema import numbers
from storage.write.manifest_writer import ManifestWriter

_COLUMNS = ("chain_id", "hash", "block_number", "status", "log_count", "seq")


class PeerSearch:
    """Look before the commit and again after it: of two racing shards, one then sees the other."""

    def __init__(
        self, store: StoreReader, manifest: ManifestWriter, rows: pa.Table, keys: Keys, stamp: int
    ) -> None:
        self._manifest, self._rows, self._keys, self._stamp = manifest, rows, keys, stamp
        chains = np.unique(numbers(rows["chain_id"])).tolist() if store.spread > 1 else []
        others = {shard for chain in chains for shard in store.shards_of(chain)}
        self._searched = dict.fromkeys(others - {manifest.shard.number}, 0)  # up to which seq

    def look(self) -> Indices:
        """Supersede the duplicates in each shard that has taken rows since the last look."""
        made, rows = [NO_SUPERSESSIONS], self._rows
        for number, searched in self._searched.items():
            peer = self._manifest.everyone[number].snapshot()
            if peer.head.next_seq > searched:
                self._searched[number] = peer.head.next_seq
                asked, found = peer.locate(rows["hash"], _COLUMNS, self._keys)
                same = numbers(found["chain_id"]) == numbers(rows["chain_id"])[asked]
                own, found = rows.select(_COLUMNS).take(asked[same]), found.filter(same)
                if not searched:
                    warn_of_twins(own, found)
                stamps = np.where(standing(found) > standing(own), YIELDS, self._stamp)
                made.append(
                    make_supersessions(numbers(own["seq"]), stamps, number, numbers(found["seq"]))
                )
        return np.concatenate(made)

    def look_again(self) -> None:
        if len(supersessions := self.look()):
            with self._manifest.edit() as edit:
                update_supersessions(edit.catalog, edit.shard, supersessions, Ranges())
            self._manifest.publish()


def finish_last_search(store: StoreReader, manifest: ManifestWriter) -> None:
    """Take the second look that a crash just after the last commit may have prevented."""
    snapshot = manifest.shard.snapshot()
    if store.spread > 1 and snapshot.head.segments:
        header = snapshot.frames(snapshot.head.segments[-1])[-1].header
        rows = snapshot.fetch(np.arange(header.seqs[0], header.seqs[1] + 1), _COLUMNS)
        PeerSearch(store, manifest, rows, hash_keys(rows["hash"]), header.stamp).look_again()
