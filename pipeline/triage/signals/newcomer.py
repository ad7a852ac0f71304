"""The sender has sent few transactions. Attackers start clean; bots and exchanges cannot."""

import numpy as np

from pipeline.triage.ragged import ramp
from pipeline.triage.scene import Scene
from pipeline.triage.signals.base import Reading, Signal


class Newcomer(Signal):
    name = "newcomer"

    def measure(self, scene: Scene) -> Reading:
        # Full up to nonce 3, and nothing from about 1,100.
        return Reading(ramp(-np.log1p(scene.facts.nonce), -7, -1.4))
