"""Fit the signal weights, and measure them: cross-validated, on other chains, and by ablation.

After changing a signal, copy the weights that this prints into `learning/triage/weights.py`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.incidents import TOPS, Corpus, Flags, Floats, load_corpus
from pipeline.learning.triage.weights import CONSEQUENCE, FITTED, SIGNAL_PREFIX
from pipeline.query.backtest.peers import numeric_features, peer_scorers

FOLDS = 5

# With under a hundred incidents, every weight is held near a set value and inside bounds.
_PRIOR_POINTS, _PRIOR_SPREAD = 2.5, 1.0
# These say only that a row is unusual, or repeat what `size` says, so less is expected of them.
_MODEST = dict.fromkeys(("surprise", "prediction", "novelty", "burst"), 1.0)
_BOUNDS = (0.5, 5.0)
# Rows with fewer signals than this sum are all but weightless in the loss: keep one in twenty.
_QUIET, _THINNING = 1.5, 20


def strengths(corpus: Corpus, signals: Sequence[str]) -> Floats:
    columns = [corpus.scored[SIGNAL_PREFIX + name].to_numpy() for name in signals]
    return np.column_stack(columns).astype(np.float64)


def fit(corpus: Corpus, names: Sequence[str], incidents: NDArray[np.int64], crowd: Flags) -> Floats:
    """Logistic regression in which an incident counts once, by the sum of its rows' odds.

    The lists of incidents include dull set-up transactions, which need not rank high.
    """
    signals = strengths(corpus, names)
    prior = np.array([_MODEST.get(name, _PRIOR_POINTS) for name in names])
    quiet = signals.sum(axis=1) < _QUIET
    kept = crowd & (~quiet | (np.arange(len(crowd)) % _THINNING == 0))
    ordinary, stands_for = signals[kept], np.where(quiet[kept], _THINNING, 1)
    labelled = np.isin(corpus.incident, incidents)
    cases, case = signals[labelled], np.searchsorted(incidents, corpus.incident[labelled])

    def loss(parameters: Floats) -> tuple[float, Floats]:
        weights, offset = parameters[:-1], parameters[-1]
        logits, odds = ordinary @ weights + offset, np.exp(cases @ weights + offset)
        case_odds, strain = np.bincount(case, odds), (weights - prior) / _PRIOR_SPREAD
        value = stands_for @ np.logaddexp(0, logits) + np.log1p(1 / case_odds).sum()
        down, up = stands_for * expit(logits), odds / (case_odds * (1 + case_odds))[case]
        slope = down @ ordinary - up @ cases + strain / _PRIOR_SPREAD
        return value + strain @ strain / 2, np.append(slope, down.sum() - up.sum())

    start = np.append(prior, -10.0)
    bounds = [_BOUNDS] * signals.shape[1] + [(-30.0, 0.0)]
    return np.asarray(minimize(loss, start, jac=True, bounds=bounds).x[:-1])


def cross_validated(corpus: Corpus, names: Sequence[str], *, repeats: int = 3) -> Floats:
    """Recall of incidents that the fit never saw. Each fit also lacks a fifth of the crowd."""
    signals, found = strengths(corpus, names), []
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        row_fold = random.integers(FOLDS, size=len(signals))
        for fold, held in enumerate(np.array_split(random.permutation(corpus.incidents()), FOLDS)):
            crowd = (corpus.incident < 0) & (row_fold != fold)
            weights = fit(corpus, names, np.setdiff1d(corpus.incidents(), held), crowd)
            found.append(corpus.found(signals @ weights, held))
    return np.asarray(np.concatenate(found).mean(axis=0))


def _show(name: str, recalls: Floats) -> None:
    print(f"{name:42}" + "".join(f"{recall:10.2f}" for recall in recalls), flush=True)


def main() -> None:
    corpus, names = load_corpus(traced=True), list(FITTED)
    incidents, foreign = corpus.incidents(), corpus.incidents(foreign=True)
    weights = fit(corpus, names, incidents, corpus.incident < 0)
    print("FITTED =", {name: round(float(w), 1) for name, w in zip(names, weights, strict=True)})
    print(f"\n{len(incidents)} incidents among {(corpus.incident < 0).sum():,} ordinary rows")
    print(f"{'share of incidents in the top':42}" + "".join(f"{top:10.2%}" for top in TOPS))
    for form, each in (("logs only", load_corpus()), ("with traces", corpus)):
        scores = each.scored["score"].to_numpy()
        _show(f"{form}, as shipped", each.found(scores, incidents).mean(axis=0))
        _show(f"{form}, cross-validated", cross_validated(each, names))
        _show(f"{form}, {len(foreign)} of other chains", each.found(scores, foreign).mean(axis=0))
    _show("equal weights", corpus.found(strengths(corpus, names).sum(1), incidents).mean(axis=0))
    features = numeric_features(corpus.facts)
    for peer, scorer in peer_scorers(features).items():
        _show(peer, corpus.found(scorer(features), incidents).mean(axis=0))

    print("\nfitted again and cross-validated")
    groups = {name: (name,) for name in names}
    groups["any signal of value"] = CONSEQUENCE
    groups["own_contract, fresh, newcomer"] = ("own_contract", "fresh", "newcomer")
    for label, dropped in groups.items():
        kept = [name for name in names if name not in dropped]
        _show(f"without {label}", cross_validated(corpus, kept))
