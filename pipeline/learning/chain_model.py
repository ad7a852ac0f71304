"""Everything that one shard has learned about one chain, driven span by span."""

import dataclasses
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.evm.facts.columns import Facts
from pipeline.learning.clock import ChainClock
from pipeline.learning.groundwork import Groundwork
from pipeline.learning.kinds.kinds import Kinds, with_kinds
from pipeline.learning.labels.mutes import Mutes
from pipeline.learning.learner import Emit, Learner, Notice, Tick
from pipeline.learning.memories.memories import Memories
from pipeline.learning.prices.prices import Prices
from pipeline.learning.protocols.protocols import Assigned, Protocols
from pipeline.learning.triage.incidents import Incidents
from pipeline.learning.triage.triage import Scores, Triage
from storage.types.entries import Entry
from storage.types.schema import OF_ALERT
from storage.types.values import SEVERITIES

Extra = Mapping[str, NDArray[np.float32]]

_CLOCK_SLACK_SECONDS = 86_400

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredSpan:
    protocols: pa.Array
    scores: Scores
    alert: NDArray[np.bool_]
    severities: list[str]  # one for each alert
    incidents: list[str]


class ChainModel:
    def __init__(self, config: GolemConfig, chain_id: int, spread: int, emit: Emit) -> None:
        self._emit, self._warned = emit, False
        self._clock = ChainClock(config.clock)
        self.prices = Prices(config, chain_id)
        self.kinds = Kinds()
        self._protocols = Protocols(config, chain_id)
        self._triage = Triage(config, chain_id, spread)
        self._incidents = Incidents(config.triage.repeat_seconds)
        self._mutes = Mutes(config, chain_id)
        self.memories = Memories(config, chain_id, self._triage.weights, emit)
        self._learners: dict[str, Learner] = {
            "prices": self.prices,
            "kinds": self.kinds,
            "protocols": self._protocols,
            "triage": self._triage,
            "incidents": self._incidents,
            "mutes": self._mutes,
            "memories": self.memories,
        }

    def price(self, facts: Facts) -> Facts:
        """Price a whole batch of this chain's new rows, and learn from it. Do so before `score`."""
        work, fresh = Groundwork.of(facts), np.ones(len(facts), np.bool_)
        self.prices.fill(work.quotes, np.arange(len(facts)), fresh)
        return with_kinds(work.priced(), [(self.kinds, fresh)])

    def score(self, facts: Facts, extra: Extra) -> list[ScoredSpan]:
        """Score rows by what came before them, and learn from them."""
        self._warn_of_future(facts)
        times = self._clock.place(facts.timestamp, facts.block_number)
        facts = dataclasses.replace(facts, **times._asdict())
        cuts = list(self._clock.spans(times, facts.block_number))
        parts = [facts.slice(start, stop) for start, stop, _ in cuts]
        # Protocols hear from no other learner, so they can run ahead through the ticks. Then the
        # signals are measured in one call, and a backfill does not pay for each at every tick.
        assigned = [self._assign(part, cut[2]) for part, cut in zip(parts, cuts, strict=True)]
        keys = np.concatenate([own.keys for own in assigned if own])
        measured = self._triage.measure(facts, keys, extra)
        spans = []
        for (start, stop, tick), part, own in zip(cuts, parts, assigned, strict=True):
            if own:
                columns = {name: column[start:stop] for name, column in measured.items()}
                spans.append(self._score_span(part, own, columns))
            if tick and tick.back:
                self.memories.go_back(tick.time)
            elif tick:
                self._tick(tick)
        return spans

    def _warn_of_future(self, facts: Facts) -> None:
        horizon = time.time() + _CLOCK_SLACK_SECONDS
        future = facts.timestamp > horizon
        if future.any() and not self._warned and self._clock.time <= horizon:
            row, self._warned = int(future.argmax()), True
            _log.warning(
                "block %d of chain %d is dated %s, in the future. It is stored with that date",
                facts.block_number[row],
                facts.chain_id[row],
                np.datetime64(int(facts.timestamp[row]), "s").astype("datetime64[D]"),
            )

    def _assign(self, facts: Facts, then: Tick | None) -> Assigned | None:
        assigned = self._protocols.assign(facts) if len(facts) else None
        if then:
            self._protocols.tick(then)
        return assigned

    def _score_span(self, facts: Facts, assigned: Assigned, measured: Extra) -> ScoredSpan:
        scores = self._triage.weigh(facts, measured)
        severity = self._triage.severities(facts, scores, self._mutes.hidden(facts, scores))
        alert = severity >= 0
        rows = np.flatnonzero(alert).tolist()
        incidents = [self._incidents.join(facts.slice(row, row + 1)) for row in rows]
        self.memories.observe(facts, assigned, scores, alert)
        severities: list[str] = [SEVERITIES[place] for place in severity[alert]]
        return ScoredSpan(assigned.names, scores, alert, severities, incidents)

    def _tick(self, tick: Tick) -> None:
        self._triage.adjust(self.memories.tick(tick, self._triage.weights))
        body = {"time": tick.time, "block_number": tick.block_number, "delta": tick.delta}
        self._emit(Notice("tick", body))

    def apply(self, entry: Entry) -> None:
        try:
            self._triage.apply(entry)
            self._mutes.apply(entry)
            self.memories.apply(entry, self._triage.weights)
        except ValueError as error:
            # The journal is never edited, so a bad hash or address must not stop the shard.
            _log.warning("skipped a %s entry of the journal: %s", entry.kind, error)

    def snapshot(self) -> dict[str, bytes]:
        states = {name: learner.snapshot() for name, learner in self._learners.items()}
        states["clock"] = self._clock.snapshot()
        return {
            f"{name}/{k}": value for name, state in states.items() for k, value in state.items()
        }

    def restore(self, states: Mapping[str, Mapping[str, bytes]]) -> None:
        for name, learner in self._learners.items():
            if name in states:
                learner.restore(states[name])
        self._clock.restore(states["clock"], self.memories.spells)
        if self._clock.is_unproven:
            self.memories.go_back(self._clock.time)


def score_table(spans: list[ScoredSpan]) -> pa.Table:
    """Join spans into the columns that are stored with their rows."""
    columns = {
        "protocol": pa.concat_arrays([span.protocols.cast(pa.string()) for span in spans]),
        "score": np.concatenate([span.scores.score for span in spans]),
        "rarity": np.concatenate([span.scores.rarity for span in spans], dtype=np.float32),
        "alert": np.concatenate([span.alert for span in spans]),
    }
    places = pa.array(np.cumsum(columns["alert"]) - 1, mask=~columns["alert"])
    severities = [severity for span in spans for severity in span.severities]
    incidents = [incident for span in spans for incident in span.incidents]
    for name, words in zip(OF_ALERT, (severities, incidents), strict=True):
        columns[name] = pa.array(words, pa.string()).take(places)
    for name in dict.fromkeys(name for span in spans for name in span.scores.columns):
        # A column that only some spans have is null in the others, as it is between batches.
        values = np.concatenate([_signal_column(span.scores, name) for span in spans])
        absent = np.isnan(values)
        columns[name] = pa.array(values, mask=absent if absent.any() else None)
    return pa.table(columns)


def _signal_column(scores: Scores, name: str) -> NDArray[np.float32]:
    if name in scores.columns:
        return scores.columns[name]
    return np.full(len(scores.score), np.nan, np.float32)
