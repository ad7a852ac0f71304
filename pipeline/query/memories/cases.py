"""What a store remembers of each transaction: its alerts, its labels and its episode."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hdc.memory.hippocampus import Hippocampus
from pipeline.learning.labels.authors import is_model
from pipeline.learning.memories.episodes import Episode
from pipeline.learning.memories.results import Stage
from pipeline.learning.memories.vocabulary import SIGNAL_WORDS, concepts_of, name_words
from storage import Alert, Store
from storage.files.folds import Labels
from storage.types.entries import BORING, IMPORTANT, VERDICTS, LabelEntry
from storage.types.values import SEVERITIES, Severity

Place = tuple[int, str]  # a chain's id and a hash

# Of the alerts that are no episode and have no label, only the worst are looked up.
_MOST_ALERTS = 2000
_PLACE = ("chain_id", "hash", "block_number", "block_time")
_COLUMNS = (*_PLACE, "protocol", "features", "kind", "usd", "score")


@dataclass
class PastCase:
    chain_id: int
    hash: str
    alerts: list[Alert] = field(default_factory=list)
    labels: list[LabelEntry] = field(default_factory=list)  # categories first, the newest first
    stage: Stage = "stored"
    strength: float = 0.0
    # These are the row's. Once it is pruned, the alert, the label or the episode tells what it can.
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def severity(self) -> Severity | None:
        return max((alert.severity for alert in self.alerts), key=SEVERITIES.index, default=None)

    @property
    def incident(self) -> str | None:
        return next((alert.incident for alert in self.alerts if alert.incident), None)

    @property
    def gravity(self) -> tuple[int, float, float]:
        """A person's verdict outranks any severity; then come the dollars and the score."""
        people = [label for label in self.labels if not is_model(label.author)]
        level = SEVERITIES.index(self.severity or ("warning" if people else "info"))
        if any(label.label == IMPORTANT for label in people):
            level = len(SEVERITIES)
        elif any(label.label == BORING or label.mute for label in people):
            level = -1
        return level, self.facts.get("usd") or 0.0, self.facts.get("score") or 0.0

    @property
    def words(self) -> set[str]:
        names = (self.facts.get("protocol"), *(label.label for label in self.labels))
        own = (*self.facts.get("concepts", ()), self.facts.get("kind"), self.severity)
        return {*filter(None, own), *(word for name in names for word in name_words(name))}

    def learn(self, **facts: Any) -> None:
        self.facts |= {name: value for name, value in facts.items() if value is not None}


def past_cases(
    store: Store, memories: Iterable[tuple[int, Hippocampus[Episode]]], chain_id: int | None
) -> dict[Place, PastCase]:
    cases: dict[Place, PastCase] = {}

    def case_at(*place: Any) -> PastCase:
        return cases.setdefault(place, PastCase(*place))

    for chain, memory in memories:
        for stage, traces in (("staging", memory.staging), ("long_term", memory.long_term)):
            for trace in traces:
                case = case_at(chain, trace.episode.hash)
                _take_episode(case, trace.episode)
                case.stage = "long_term" if stage == "long_term" else "staging"
                case.strength = max(case.strength, trace.strength)
    newest_first = store.journal.fold(Labels()).all()[::-1]
    for label in sorted(newest_first, key=_is_verdict):
        case = case_at(label.chain_id, label.hash)
        case.labels.append(label)
        words = concepts_of({"features": label.features, **label.signals})
        case.learn(score=label.score, concepts=words)
    alerts = [alert for alert in store.alerts() if alert.hash]
    for alert in alerts:
        if not alert.withdrawn:
            _take_alert(case_at(alert.chain_id, alert.hash), alert)
    withdrawn = {(alert.chain_id, alert.hash) for alert in alerts if alert.withdrawn}
    cases = {
        place: case
        for place, case in cases.items()
        if chain_id in (None, case.chain_id)
        and (case.alerts or case.labels or place not in withdrawn)
    }
    _read_rows(store, cases)
    return cases


def _is_verdict(label: LabelEntry) -> bool:
    return label.label in VERDICTS


def _take_episode(case: PastCase, episode: Episode) -> None:
    told = ("block_number", "time", "protocol", "concepts")
    case.learn(**{name: getattr(episode, name) for name in told})


def _take_alert(case: PastCase, alert: Alert) -> None:
    case.alerts.append(alert)
    case.learn(block_number=alert.block_number, time=alert.timestamp, kind=alert.tx_kind)
    if alert.monitor is None:
        case.learn(usd=alert.usd, score=alert.score, summary=alert.summary)


def _read_rows(store: Store, cases: dict[Place, PastCase]) -> None:
    worst = sorted(cases.values(), key=lambda case: case.gravity, reverse=True)
    held = (case for case in worst[_MOST_ALERTS:] if case.labels or case.stage != "stored")
    hashes = list({case.hash for case in (*worst[:_MOST_ALERTS], *held)})
    if not hashes:
        return
    signals = [column for column, _ in SIGNAL_WORDS.values()]
    table = store.find(hashes, columns=[*_COLUMNS, *signals]).transactions
    # Python's dates end in the year 9999, and a chain's need not.
    times = table["block_time"].cast("timestamp[ms]").cast("int64").to_pylist()
    for row, time in zip(table.drop_columns("block_time").to_pylist(), times, strict=True):
        if case := cases.get((row["chain_id"], row["hash"])):
            told = ("block_number", "protocol", "kind", "usd", "score")
            case.learn(**{name: row[name] for name in told}, concepts=concepts_of(row))
            case.learn(time=None if time is None else time // 1000)
