"""One swap or withdrawal takes a large part of a pool's reserves.

Uniswap V2 pools, their forks and Aerodrome log what is left (`Sync`) just before what went out.
"""

import numpy as np

from pipeline.evm.events import events
from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import picked, ramp, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

_SYNCS = [np.uint64(event.key) for event in events("reserves")]
_SWAPS = [np.uint64(e.key) for e in events("swap") if "amount0Out" in e.places]
_BURNS = [np.uint64(event.key) for event in events("remove_liquidity", form="pair")]


class Reserves(Signal):
    name = "reserves"

    def measure(self, context: SignalContext) -> Reading:
        facts, event = context.facts, context.facts.log_event
        sync = np.flatnonzero(np.isin(event[:-1], _SYNCS))
        after, rows = sync + 1, context.log_row[sync]
        swap, words = np.isin(event[after], _SWAPS), facts.log_words[after]
        matched = (swap | np.isin(event[after], _BURNS)) & (context.log_row[after] == rows)
        matched &= facts.log_address[sync] == facts.log_address[after]
        out = np.abs(np.where(swap[:, None], words[:, 2:] - words[:, :2], words[:, :2]))
        out *= ~swap[:, None] | (words[:, 2:] > words[:, :2])
        parts = out / (out + np.abs(facts.log_words[sync, :2]) + 1)
        taken, pool = strongest(np.maximum(parts[:, 0], parts[:, 1]) * matched, rows, len(context))
        details = {
            "log": picked(sync - facts.log_offsets[rows], pool),
            "percent": np.floor(100 * taken),
        }
        return Reading(ramp(taken, 0.2, 0.9) * context.unpaid, details)
