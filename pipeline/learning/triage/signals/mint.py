"""New tokens are issued in an amount that is outsized for that token."""

from pipeline.evm.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal


class Mint(Signal):
    name = "mint"

    def measure(self, context: SignalContext) -> Reading:
        facts = context.facts
        minted = (facts.move_from == ZERO_ADDRESS) & (facts.move_kind == MoveKind.TOKEN)
        strength, move = strongest(context.move_size * minted, context.move_row, len(context))
        return Reading(strength, {"log": picked(facts.move_log, move)})
