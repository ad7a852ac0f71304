"""New tokens are issued in an amount that is outsized for that token."""

from pipeline.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.triage.ragged import picked, strongest
from pipeline.triage.scene import Scene
from pipeline.triage.signals.base import Reading, Signal


class Mint(Signal):
    name = "mint"

    def measure(self, scene: Scene) -> Reading:
        facts = scene.facts
        minted = (facts.move_from == ZERO_ADDRESS) & (facts.move_kind == MoveKind.TOKEN)
        strength, move = strongest(scene.move_size * minted, scene.move_row, len(scene))
        return Reading(strength, {"log": picked(facts.move_log, move)})
