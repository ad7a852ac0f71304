"""The simple rankings that Golem has to beat."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import MoveKind

try:
    from sklearn.ensemble import IsolationForest
except ImportError:
    IsolationForest = None

Features = NDArray[np.float32]
Scorer = Callable[[Features], NDArray[np.floating]]

FEATURE_COUNT = 8
_GAS, _LOGS = 0, 1


def numeric_features(facts: Facts) -> Features:
    """Gas, logs, token moves, contracts, input size, nonce, ether and failure; unknowns are 0."""
    columns = (
        facts.gas_used,
        facts.log_count,
        np.diff(
            np.searchsorted(np.flatnonzero(facts.move_kind < MoveKind.COIN), facts.move_offsets)
        ),
        np.diff(facts.contract_offsets),
        facts.input_size,
        facts.nonce,
        facts.value / 1e18,
        facts.status == 0,
    )
    return np.asarray(np.fmin(np.fmax(np.column_stack(columns), 0), 1e30), np.float32)


def peer_scorers(sample: Features) -> dict[str, Scorer]:
    """Isolation Forest is among them if scikit-learn is installed.

    It is fitted on `sample`, so unlike Golem it may have seen the future.
    """
    scorers: dict[str, Scorer] = {
        "gas": lambda rows: rows[:, _GAS],
        "log_count": lambda rows: rows[:, _LOGS],
    }
    if IsolationForest is None:
        return scorers
    forest = IsolationForest(random_state=0).fit(np.log1p(sample))
    return {**scorers, "isolation_forest": lambda rows: -forest.score_samples(np.log1p(rows))}
