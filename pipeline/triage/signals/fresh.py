"""The contract, or the function, has seldom or never been called before."""

import numpy as np

from pipeline.triage.baselines import Baselines
from pipeline.triage.ragged import ramp
from pipeline.triage.scene import Arrays, Scene
from pipeline.triage.signals.base import Reading, Signal

_FAMILIAR_CALLS = 50


class Fresh(Signal):
    name = "fresh"

    def __init__(self) -> None:
        self._selectors = Baselines(bits=16)

    def arrays(self) -> Arrays:
        return {"selectors": self._selectors.cells}

    def measure(self, scene: Scene) -> Reading:
        facts = scene.facts
        uses = self._selectors.count(facts.selector.view(np.uint64), scene.rows)
        contract = ramp(-np.log1p(scene.earlier_calls), -np.log(_FAMILIAR_CALLS), 0)
        function = (facts.selector >= 0) / (1 + uses)
        strength = np.where(facts.created, 0.75, (0.6 * contract + 0.4 * function) * scene.is_call)
        calls = np.minimum(scene.earlier_calls, _FAMILIAR_CALLS)
        return Reading(strength * scene.maturity, {"calls": calls})
