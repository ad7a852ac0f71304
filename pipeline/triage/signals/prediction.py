"""Prediction error: a known function of a known contract logs far more than it has before."""

import numpy as np

from pipeline.triage.baselines import Baselines
from pipeline.triage.ragged import paired, ramp
from pipeline.triage.scene import Arrays, Scene
from pipeline.triage.signals.base import Reading, Signal

_ASSUMED_SPREAD = 0.4


class Prediction(Signal):
    name = "prediction"

    def __init__(self) -> None:
        self._logs = Baselines(bits=15)

    def arrays(self) -> Arrays:
        return {"logs": self._logs.cells}

    def measure(self, scene: Scene) -> Reading:
        facts = scene.facts
        known = scene.is_call & (facts.log_count >= 0) & (facts.status != 0)
        logs = np.log1p(np.maximum(facts.log_count, 0))
        function = paired(facts.callee, facts.selector.view(np.uint64))
        usual = self._logs.observe(function, logs, scene.rows, known)
        strength = ramp(usual.excess(logs, _ASSUMED_SPREAD), 2, 8) * known
        return Reading(strength, {"logs": np.rint(np.expm1(usual.mean))})
