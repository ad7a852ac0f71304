"""One chain's triage: runs the signals, fuses them into a score, and chooses alerts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from hdc import Vector
from pipeline.core.config import GolemConfig
from pipeline.core.config.triage import ALERTS_PER_DAY
from pipeline.core.errors import ConfigError, StoreError
from pipeline.evm.facts.columns import Facts
from pipeline.learning.triage.budget import Budget
from pipeline.learning.triage.context import Arrays, History
from pipeline.learning.triage.copycats import CLOSE, Copycats
from pipeline.learning.triage.feedback import Feedback, FeedbackState
from pipeline.learning.triage.ragged import Flags, Floats, Integers, Keys, ramp
from pipeline.learning.triage.rarity import Rarity
from pipeline.learning.triage.severity import CIRCUMSTANTIAL, WARNING, points_of, stakes_of
from pipeline.learning.triage.signals import SIGNALS
from pipeline.learning.triage.signals.base import Reading
from pipeline.learning.triage.signals.episode import Episode
from pipeline.learning.triage.weights import (
    COPYCAT,
    DETAIL_PREFIX,
    EXTENSION_PREFIX,
    SIGNAL_PREFIX,
    WEIGHT_PREFIX,
    WEIGHTS,
    evidence_of,
    score_of,
    shipped_weight,
)
from storage.files.folds import Cases
from storage.types.entries import Entry, FeedbackEntry

Column = NDArray[np.float32]

_STATE_VERSION = 1
# Strengths and details are rounded to these steps, which makes them cheap to store.
_STRENGTH_STEPS = 64
_DETAIL_STEPS = 16
# Equal evidence is ordered by transaction hash, with far less than one step of any signal.
_TIE_POINTS = 1e-4
# However much feedback comes, no signal is silenced or left to decide alone.
_LEAST_MULTIPLIER, _MOST_MULTIPLIER = 0.25, 4.0
# An older checkpoint lacks these arrays, so they start empty.
_LATER_ARRAYS = (
    *("mint.", "outflow.", "foreign_code."),
    *("budget.losses", "backfill_budget.", "watch_budget."),
)
_EXPLORING = ("novelty", "surprise")


@dataclass(frozen=True)
class Scores:
    score: Floats
    rarity: Column  # N in "1 in N"
    columns: dict[str, Column]  # `signal_*` and `detail_*` columns


@dataclass(frozen=True)
class Adjustments:
    """How triage should score from a tick on."""

    weights: Mapping[str, float]  # multipliers, as in `Triage.weights`
    exploration: float = 1.0  # multiplies the weights of novelty and surprise
    remembered: Sequence[Vector] = ()  # more episodes, whose like is raised a little


class _Settings(msgspec.Struct):
    version: int
    multipliers: dict[str, float]
    exploration: float
    feedback: FeedbackState = msgspec.field(default_factory=FeedbackState)


class Triage:
    """Scores rows by what came before them. Results do not depend on how the rows are cut."""

    def __init__(self, config: GolemConfig, chain_id: int, spread: int = 1) -> None:
        self._config, self._chain_id = config.triage, chain_id
        _require_known_signals(self._config.weights)
        self._history, self._rarity = History(), Rarity()
        self._signals = [signal() for signal in SIGNALS]
        (self._episode,) = (signal for signal in self._signals if isinstance(signal, Episode))
        # A backfill earns and spends apart from the live chain.
        self._budget, self._backfill_budget = (
            Budget(
                per_day=self._config.alerts_per_day / spread,
                warm_up_rows=self._config.warm_up_rows,
                repeat_seconds=self._config.repeat_seconds,
            )
            for _ in range(2)
        )
        # Watches have a budget of their own, so that a busy one crowds out no other alert.
        self._watch_budget = Budget(
            per_day=max(self._config.alerts_per_day, ALERTS_PER_DAY) / spread,
            warm_up_rows=0,
            repeat_seconds=self._config.repeat_seconds,
        )
        self._feedback = Feedback(FeedbackState())
        self._exploration = 1.0
        self._cases = Cases()
        self._copycats: Copycats | None = None

    @property
    def weights(self) -> dict[str, float]:
        """What feedback has made of each signal's weight, as a multiplier with a mean of 1."""
        return dict(self._feedback.weights)

    def adjust(self, adjustments: Adjustments) -> None:
        self._feedback.adopt(adjustments.weights)
        self._exploration = adjustments.exploration
        if len(adjustments.remembered):
            self._episode.remember(adjustments.remembered)

    def score(
        self, facts: Facts, protocols: Keys, extra: Mapping[str, Column] | None = None
    ) -> Scores:
        """Score each row, then learn it. `extra` holds extensions' strengths, by signal name."""
        return self.weigh(facts, self.measure(facts, protocols, extra))

    def measure(
        self, facts: Facts, protocols: Keys, extra: Mapping[str, Column] | None = None
    ) -> dict[str, Column]:
        """The half of `score` that no tick affects, and so may take many spans in one call."""
        context = self._history.observe(facts, protocols)
        silent = Reading(np.zeros(len(facts)))
        readings = {
            signal.name: silent if signal is self._episode else signal.measure(context)
            for signal in self._signals
        }
        for name, values in sorted((extra or {}).items()):
            readings[name] = Reading(ramp(values.astype(np.float64), 0, 1))
        strengths = _rounded([reading.strength for reading in readings.values()], _STRENGTH_STEPS)
        columns = {SIGNAL_PREFIX + name: row for name, row in zip(readings, strengths, strict=True)}
        if cases := self._cases.all():
            self._copycats = self._copycats or Copycats(cases)
            columns |= self._copycats.columns(facts, columns)
        return columns | _details(readings, strengths)

    def weigh(self, facts: Facts, measured: Mapping[str, Column]) -> Scores:
        """The other half, for one span: episodes and weights may change at any tick."""
        (episode,) = _rounded([self._episode.strength(facts)], _STRENGTH_STEPS)
        columns = {**measured, SIGNAL_PREFIX + Episode.name: episode}
        names = [
            key.removeprefix(SIGNAL_PREFIX) for key in columns if key.startswith(SIGNAL_PREFIX)
        ]
        evidence: Floats = facts.hash_prefix.astype(np.float64) * (_TIE_POINTS / 2**64)
        for name, weight in self._weights(names).items():
            evidence += np.float64(weight) * columns[SIGNAL_PREFIX + name]
            if weight != shipped_weight(name):
                columns[WEIGHT_PREFIX + name] = np.full(len(facts), weight, np.float32)
        return Scores(score_of(evidence), _coarse(self._rarity.observe(evidence)), columns)

    def alerts(self, facts: Facts, scores: Scores, hidden: Flags) -> Flags:
        """Mark the rows that raise an alert. Call it, or `severities`, once after each `score`."""
        return self.severities(facts, scores, hidden) >= 0

    def severities(self, facts: Facts, scores: Scores, hidden: Flags) -> Integers:
        """Give each alert's place in `SEVERITIES`, and -1 for the other rows."""
        weights, evidence = self._weights(WEIGHTS), evidence_of(scores.score)
        watch, circumstantial = (
            points_of(scores.columns, {SIGNAL_PREFIX + name: weights[name] for name in names})
            for names in (["watch"], [name for name in weights if name in CIRCUMSTANTIAL])
        )
        floor, watched = self._config.min_rarity, watch > 0
        stakes = stakes_of(facts, evidence - watch, circumstantial, scores.rarity, floor)
        # The reader asked for a case's close repeats as much as for a watched address.
        copies = scores.columns.get(SIGNAL_PREFIX + COPYCAT)
        if copies is not None and weights[COPYCAT] and self._config.alerts_per_day:
            watched |= copies >= CLOSE
        stakes = stakes._replace(worthy=stakes.worthy | watched)
        live_seconds, other_seconds = np.ascontiguousarray(facts.elapsed.T)
        alert = np.zeros(len(facts), np.bool_)
        for budget, own, senders, elapsed in (
            (self._budget, ~watched & ~facts.off_head, facts.sender, live_seconds),
            (self._backfill_budget, ~watched & facts.off_head, facts.sender, other_seconds),
            # A watched sender is not silenced by its own earlier, different acts.
            (self._watch_budget, watched, facts.hash_prefix, live_seconds + other_seconds),
        ):
            alert |= budget.choose(
                facts, evidence, stakes, hidden=hidden | ~own, senders=senders, elapsed=elapsed
            )
        return np.where(alert, np.maximum(stakes.severity, WARNING * watched), -1)

    def apply(self, entry: Entry) -> None:
        # A trick travels between chains, so every chain takes every case.
        if isinstance(entry, Cases.reads):
            self._cases.take(entry)
            self._copycats = None
        if getattr(entry, "chain_id", None) not in (None, self._chain_id):
            return
        if isinstance(entry, FeedbackEntry):
            self._feedback.take(entry)
        for signal in self._signals:
            signal.apply(entry)

    def snapshot(self) -> dict[str, bytes]:
        compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        state = {key: compressor.compress(array.data) for key, array in self._arrays().items()}
        settings = _Settings(
            _STATE_VERSION, self.weights, float(self._exploration), self._feedback.state()
        )
        return {**state, "cases": self._cases.dump(), "settings": msgspec.json.encode(settings)}

    def restore(self, state: Mapping[str, bytes]) -> None:
        if not state:
            return
        try:
            settings = msgspec.json.decode(state["settings"], type=_Settings)
            if settings.version != _STATE_VERSION:
                raise ValueError(f"it has version {settings.version}, not {_STATE_VERSION}")
            self._cases, self._copycats = Cases(), None
            if "cases" in state:
                self._cases.load(msgspec.Raw(state["cases"]))
            for key, array in self._arrays().items():
                if key not in state and key.startswith(_LATER_ARRAYS):
                    array[...] = 0
                    continue
                stored = np.frombuffer(zstandard.decompress(state[key]), array.dtype)
                array[...] = stored.reshape(array.shape)
        except (KeyError, ValueError, msgspec.DecodeError, zstandard.ZstdError) as error:
            raise StoreError(
                f"cannot read the triage checkpoint of chain {self._chain_id}: {error}"
            ) from error
        self._feedback, self._exploration = Feedback(settings.feedback), settings.exploration
        self._feedback.weights |= settings.multipliers
        for signal in self._signals:
            signal.restored()

    def _weights(self, names: Iterable[str]) -> dict[str, float]:
        weights = {name: self._config.weights.get(name, shipped_weight(name)) for name in names}
        for name, multiplier in self._feedback.weights.items():
            if multiplier != 1 and name in weights:
                weights[name] *= min(max(multiplier, _LEAST_MULTIPLIER), _MOST_MULTIPLIER)
        for name in _EXPLORING:
            weights[name] *= self._exploration
        return weights

    def _arrays(self) -> Arrays:
        owned = {signal.name: signal.arrays() for signal in self._signals}
        owned["history"] = self._history.arrays()
        owned["rarity"] = self._rarity.arrays()
        owned["budget"] = self._budget.arrays()
        owned["backfill_budget"] = self._backfill_budget.arrays()
        owned["watch_budget"] = self._watch_budget.arrays()
        return {f"{name}.{key}": array for name in owned for key, array in owned[name].items()}


def _require_known_signals(weights: Mapping[str, float]) -> None:
    for name in weights:
        if name not in WEIGHTS and not name.startswith(EXTENSION_PREFIX):
            raise ConfigError(
                f"triage.weights names no signal called {name!r}; there are "
                f"{', '.join(WEIGHTS)}, and {EXTENSION_PREFIX}NAME for an extension's"
            )


def _details(readings: Mapping[str, Reading], strengths: Column) -> dict[str, Column]:
    """The detail columns, with 0 wherever their signal is silent."""
    columns, owners = {}, []
    for owner, (name, reading) in enumerate(readings.items()):
        for key, values in reading.details.items():
            columns[f"{DETAIL_PREFIX}{name}_{key}"] = values
            owners.append(owner)
    rounded = _rounded(list(columns.values()), _DETAIL_STEPS)
    # Masking the bits also clears a NaN or a sign, which multiplying by 0 would keep.
    rounded.view(np.uint32)[...] *= (strengths > 0)[owners]
    return dict(zip(columns, rounded, strict=True))


def _rounded(columns: list[NDArray[Any]], steps: int) -> Column:
    table = np.array(columns, np.float32)
    table *= steps
    np.rint(table, out=table)
    table *= 1 / steps
    return table


def _coarse(values: Floats) -> Column:
    """Keep eight significant bits, rounding down; the rest is noise that does not compress."""
    return (values.astype(np.float32).view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
