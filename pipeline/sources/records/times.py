"""Block times, which a few chains count in milli-, micro- or nanoseconds."""

import numpy as np
import pyarrow as pa

from pipeline.evm.chains import Chains

LAST_SECOND = 253_402_300_799  # of the year 9999
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# From 2001 to 2286. A time in one unit never falls in these years in another.
_FIRST_LIKELY, _LAST_LIKELY = 10**9, 10**10


def in_seconds(times: pa.Array, chain_ids: pa.Array, chains: Chains | None) -> pa.Array:
    """Convert uint64 times by their size or, where that tells nothing, by their chain's unit."""
    counts, ids = times.fill_null(0).to_numpy(), chain_ids.fill_null(0).to_numpy()
    ticks = np.ones(len(counts), np.uint64)
    if chains is not None:
        for chain_id in np.unique(ids).tolist():
            ticks[ids == chain_id] = _TICKS[chains[chain_id].time_unit]
    for unit in _TICKS.values():
        ticks[(counts >= _FIRST_LIKELY * unit) & (counts < _LAST_LIKELY * unit)] = unit
    return pa.array(counts // ticks, mask=np.asarray(times.is_null()))


def tell_their_unit(seconds: pa.ChunkedArray) -> bool:
    """Say whether all these times would be read as seconds, whatever the chain's profile."""
    counts = seconds.drop_null().to_numpy()
    return bool(((counts >= _FIRST_LIKELY) & (counts < _LAST_LIKELY)).all())
