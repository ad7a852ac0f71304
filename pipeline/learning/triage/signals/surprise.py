"""Bayesian surprise: how far one transaction moves the beliefs about its protocol.

The logarithms of gas and of ether sent each have a normal model. The surprise is the
Kullback-Leibler divergence of the model after the transaction from the model before it.
"""

import numpy as np

from pipeline.learning.triage.baselines import Baselines
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import Flags, Floats
from pipeline.learning.triage.signals.base import Reading, Signal

# Beliefs weigh as this many transactions, or nothing could surprise a busy protocol.
_CONVICTION = 20
_LEAST_SEEN = 5
_HALF_STRENGTH_NATS = 0.15


class Surprise(Signal):
    name = "surprise"

    def __init__(self) -> None:
        self._gas = Baselines(bits=14)
        self._value = Baselines(bits=13)

    def arrays(self) -> Arrays:
        return {"gas": self._gas.cells, "value": self._value.cells}

    def measure(self, context: SignalContext) -> Reading:
        facts = context.facts
        ran = (facts.gas_used > 0) & (facts.status != 0) & context.is_call
        paid = (facts.value > 0) & context.is_call
        by_gas = _divergence(self._gas, context, context.log_gas, ran, assumed=0.5)
        by_value = _divergence(self._value, context, np.log1p(facts.value), paid, assumed=2.0)
        nats = by_gas + by_value
        return Reading(nats / (nats + _HALF_STRENGTH_NATS), {"of_value": by_value > by_gas})


def _divergence(
    beliefs: Baselines, context: SignalContext, values: Floats, known: Flags, *, assumed: float
) -> Floats:
    rows = np.flatnonzero(known)
    usual = beliefs.observe(context.protocol[rows], values[rows], rows, known[rows])
    excess = usual.excess(values[rows], assumed)
    # Less gas or less ether than usual harms nobody.
    high = np.flatnonzero((usual.seen >= _LEAST_SEEN) & (excess > 1))
    squared, step = excess[high] ** 2, 1 / (_CONVICTION + 1)
    variance_ratio = (1 - step) * (1 + step * squared)
    nats = np.zeros(len(context))
    nats[rows[high]] = (variance_ratio + step**2 * squared - 1 - np.log(variance_ratio)) / 2
    return nats
