"""Prediction error: a known function of a known contract logs far more than it has before."""

import numpy as np

from pipeline.learning.triage.baselines import Baselines
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import paired, ramp
from pipeline.learning.triage.signals.base import Reading, Signal

_ASSUMED_SPREAD = 0.4


class Prediction(Signal):
    name = "prediction"

    def __init__(self) -> None:
        self._logs = Baselines(bits=15)

    def arrays(self) -> Arrays:
        return {"logs": self._logs.cells}

    def measure(self, context: SignalContext) -> Reading:
        facts = context.facts
        known = context.is_call & (facts.log_count >= 0) & (facts.status != 0)
        logs = np.log1p(np.maximum(facts.log_count, 0))
        function = paired(facts.callee, facts.selector.view(np.uint64))
        usual = self._logs.observe(function, logs, context.rows, known)
        strength = ramp(usual.excess(logs, _ASSUMED_SPREAD), 2, 8) * known
        return Reading(strength, {"logs": np.rint(np.expm1(usual.mean))})
