"""Looking for a shard's transactions in the other shards of a spread chain.

A commit looks for its rows in the peers on its own disk. A peer on another host shows its rows
seconds late, so there the search runs the other way, as upkeep: its new rows are looked for here.
"""

import time

import numpy as np
import pyarrow as pa

from storage.files.keys import Keys, hash_keys
from storage.read.duplicates import (
    NO_SUPERSESSIONS,
    YIELDS,
    make_supersessions,
    standing,
    supersessions_of,
    update_supersessions,
    warn_of_twins,
)
from storage.read.reader import StoreReader
from storage.read.shard import Snapshot
from storage.types.batch import Indices
from storage.types.ranges import Ranges
from storage.types.schema import numbers
from storage.types.selection import Selection
from storage.write.manifest_writer import ManifestWriter

_COLUMNS = ("chain_id", "hash", "block_number", "status", "log_count", "seq")
_ROWS_AT_ONCE = 100_000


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
            shard = self._manifest.everyone[number]
            if not shard.followed and (peer := shard.snapshot()).head.next_seq > searched:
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


class LateSearch:
    """Both hosts may find a pair, so both must choose alike: by standing, then by height."""

    def __init__(self, store: StoreReader, manifest: ManifestWriter) -> None:
        self._store, self._manifest = store, manifest
        self._searched: dict[int, int] = {}  # up to which seq; the head has it less often

    def step(self) -> bool:
        """Search a stretch of each followed peer's new rows. True if more are left."""
        if self._store.spread == 1:
            return False
        own, more = self._manifest.shard, False
        head = own.head()
        peers = {number for chain in head.chains for number in self._store.shards_of(chain)}
        for number in peers - {own.number}:
            if (shard := self._manifest.everyone[number]).followed:
                saved, end = head.searched.get(number, 0), shard.head().next_seq
                first = self._searched.get(number, saved)
                if first < (stop := min(end, first + _ROWS_AT_ONCE)):
                    self._search(shard.snapshot(), first, stop, stop - saved >= _ROWS_AT_ONCE)
                    self._searched[number], more = stop, more or stop < end
        return more

    def _search(self, peer: Snapshot, first: int, stop: int, save: bool) -> None:
        manifest, number = self._manifest, peer.shard.number
        theirs = peer.collect("transactions", _COLUMNS, Selection(from_seq=first, to_seq=stop))
        with manifest.mutex:  # or a commit could end a row that is about to hide another
            snapshot = manifest.shard.snapshot()
            asked, own = snapshot.locate(theirs["hash"], _COLUMNS)
            theirs = theirs.take(asked)
            lead = standing(own) - standing(theirs)
            higher = numbers(own["block_number"]) > numbers(theirs["block_number"])
            stamps = np.where((lead > 0) | (lead == 0) & higher, time.time_ns(), YIELDS)
            made = make_supersessions(numbers(own["seq"]), stamps, number, numbers(theirs["seq"]))
            made = made[numbers(own["chain_id"]) == numbers(theirs["chain_id"])]
            # A pair that was settled while both shards were on one disk stays as it is.
            here, there = supersessions_of(snapshot.catalog), supersessions_of(peer.catalog)
            settled = {(seq, other) for seq, _, shard, other in here if shard == number}
            settled |= {
                (other, seq) for seq, _, shard, other in there if shard == snapshot.shard.number
            }
            made = made[[(seq, other) not in settled for seq, _, _, other in made]]
            if len(made) or save:
                with manifest.edit() as edit:
                    update_supersessions(edit.catalog, edit.shard, made, Ranges())
                    edit.head.searched[number] = stop


def finish_last_search(store: StoreReader, manifest: ManifestWriter) -> None:
    """Take the second look that a crash just after the last commit may have prevented."""
    snapshot = manifest.shard.snapshot()
    if store.spread > 1 and snapshot.head.segments:
        header = snapshot.frames(snapshot.head.segments[-1])[-1].header
        rows = snapshot.fetch(np.arange(header.seqs[0], header.seqs[1] + 1), _COLUMNS)
        PeerSearch(store, manifest, rows, hash_keys(rows["hash"]), header.stamp).look_again()
