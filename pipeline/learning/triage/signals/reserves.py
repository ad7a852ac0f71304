"""One swap or withdrawal takes a large part of a pool's reserves.

Uniswap V2 pools and their many forks log what is left (`Sync`) just before what went out.
"""

import numpy as np

from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import picked, ramp, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

SYNC = 0x1C411E9A96E07124  # Sync(uint112,uint112)
SWAP = 0xD78AD95FA46C994B  # Swap(address,uint256,uint256,uint256,uint256,address)
BURN = 0xDCCD412F0B125281  # Burn(address,uint256,uint256,address)


class Reserves(Signal):
    name = "reserves"

    def measure(self, context: SignalContext) -> Reading:
        facts, event = context.facts, context.facts.log_event
        sync = np.flatnonzero(event[:-1] == SYNC)
        after, rows = sync + 1, context.log_row[sync]
        swap, words = event[after] == SWAP, facts.log_words[after]
        matched = (swap | (event[after] == BURN)) & (context.log_row[after] == rows)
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
