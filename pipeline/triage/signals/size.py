"""The largest token move, against that token's own history."""

import numpy as np

from pipeline.triage.ragged import picked, strongest
from pipeline.triage.scene import Scene
from pipeline.triage.signals.base import Reading, Signal


class Size(Signal):
    name = "size"

    def measure(self, scene: Scene) -> Reading:
        strength, move = strongest(scene.move_size, scene.move_row, len(scene))
        facts = scene.facts
        doublings = (np.log1p(facts.move_amount) - scene.token.mean) / np.log(2)
        details = {"log": picked(facts.move_log, move), "doublings": picked(doublings, move)}
        return Reading(strength * scene.unpaid, details)
