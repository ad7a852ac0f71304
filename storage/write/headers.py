"""Finding the block headers that say something else than an earlier one with the same hash."""

from typing import Any

import numpy as np
import pyarrow as pa

from storage.files.heights import Place, get_height
from storage.read.shard import Snapshot
from storage.types.batch import RecordKind
from storage.types.schema import numbers
from storage.types.selection import Selection
from storage.write.contradictions import FIXED_IN_HEADERS


def contradicting_headers(snapshot: Snapshot, records: pa.Table) -> dict[int, str]:
    """Give a cause for each such record. No record may be a reorg."""
    whole = np.flatnonzero(numbers(records["kind"]) == RecordKind.BLOCK)
    names = ["chain_id", "block_number", "block_hash", *FIXED_IN_HEADERS]
    headers = records.select(names).take(whole).to_pylist()
    places = [(header["chain_id"], header["block_number"]) for header in headers]
    known, faults = _stored(snapshot, set(places)), {}
    for record, place, header in zip(whole.tolist(), places, headers, strict=True):
        said = {name: header[name] for name in FIXED_IN_HEADERS if header[name] is not None}
        held = known.setdefault(place, {})
        if name := next((name for name in said if held.get(name) not in (None, said[name])), None):
            faults[record] = (
                f"the header contradicts what is stored of block {header['block_hash']}: "
                f"its {name} is {said[name]}, not {held[name]}"
            )
        else:
            held.update(said)
    return faults


def _stored(snapshot: Snapshot, places: set[Place]) -> dict[Place, dict[str, Any]]:
    with snapshot.shard.hot.read() as entries:
        heights = [(place, get_height(entries, place)) for place in places]
    held = {h.seq: (place, h.timestamp) for place, h in heights if h and h.seq is not None}
    if not held:
        return {}
    names = [name for name in FIXED_IN_HEADERS if name != "timestamp"]
    rows = snapshot.collect("blocks", names, Selection(seqs=np.array(sorted(held)))).to_pylist()
    return {held[row["seq"]][0]: row | {"timestamp": held[row["seq"]][1]} for row in rows}
