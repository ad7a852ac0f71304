"""`recall`: past incidents and labelled cases, by a transaction, by words, or the worst of all."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hdc.memory.concepts import ConceptAlgebra
from hdc.memory.hippocampus import Hippocampus
from pipeline.core.errors import NotFoundError
from pipeline.evm.account import account_of
from pipeline.evm.kinds import Kind
from pipeline.evm.names import Names
from pipeline.evm.transaction import find_all
from pipeline.learning.memories.codec import unpack
from pipeline.learning.memories.episodes import Episode, Episodes, EpisodesState, vector_of
from pipeline.learning.memories.results import RecalledEpisode
from pipeline.learning.memories.vocabulary import SIGNAL_WORDS, feature_words, name_words
from pipeline.query.memories.cases import PastCase, Place, past_cases
from pipeline.query.memories.find import parse
from storage import Store
from storage.types.entries import VERDICTS
from storage.types.values import SEVERITIES

Learned = Sequence[tuple[int, bytes]]  # a chain's id, and the episodes of one of its shards
Memories = list[tuple[int, Hippocampus[Episode]]]

_HASH = re.compile(r"0x[0-9a-f]{64}")


class _Hit(NamedTuple):
    case: PastCase
    similarity: float | None = None
    completed: bool = False


def memories_of(learned: Learned) -> Memories:
    return [(chain, Episodes(unpack(state, EpisodesState)).memory) for chain, state in learned]


def recall(
    store: Store, names: Names, learned: Learned, cue: str | None, n: int, chain_id: int | None
) -> list[RecalledEpisode]:
    memories = memories_of(learned)
    cases = past_cases(store, memories, chain_id)
    if not cases:
        return []
    if cue is None:
        hits = [_Hit(case) for case in cases.values()]
    elif _HASH.fullmatch(tx_hash := cue.strip().lower()):
        hits = _like(store, tx_hash, memories, cases)
    else:
        hits = _fitting(cue, list(cases.values()))
    hits.sort(key=lambda hit: (hit.similarity or 0, hit.case.gravity, hit.case.hash), reverse=True)
    shown = _one_an_incident(hits)[:n]
    _summarise(store, names, [hit.case for hit in shown])
    sizes = Counter(_incident_of(case) for case in cases.values() if case.alerts)
    return [_described(hit, sizes[_incident_of(hit.case)]) for hit in shown]


def _like(
    store: Store, tx_hash: str, memories: Memories, cases: Mapping[Place, PastCase]
) -> list[_Hit]:
    rows = store.find([tx_hash], columns=["features"]).transactions
    if not rows.num_rows:
        raise NotFoundError(f"transaction {tx_hash} is not in the store; ingest it first")
    asked = vector_of(rows["features"][0].as_py())
    hits = {
        place: _Hit(cases[place], round(match.cosine, 3), match.completed)
        for chain, memory in memories
        for match in memory.recall(asked)
        if (place := (chain, match.trace.episode.hash)) in cases
    }
    return list(hits.values())


def _fitting(cue: str, cases: list[PastCase]) -> list[_Hit]:
    labels = (word for case in cases for one in case.labels for word in name_words(one.label))
    protocols = {word for case in cases for word in name_words(case.facts.get("protocol"))}
    known = [*feature_words(), *SIGNAL_WORDS, *map(str, Kind), *SEVERITIES, *VERDICTS, *labels]
    algebra = ConceptAlgebra(list(dict.fromkeys(known)), also=protocols.__contains__)
    terms = parse(algebra, cue.replace("*", "+"), ". A transaction hash is a cue too")
    described = [tuple(sorted(case.words)) for case in cases]
    shares = {
        words: algebra.share_held(terms, [(word,) for word in words]) if words else 0.0
        for words in set(described)
    }
    found = [(case, shares[words]) for case, words in zip(cases, described, strict=True)]
    gap = not any(case.stage == "long_term" and share > 0.5 for case, share in found)
    return [
        _Hit(case, round(share, 3), gap and case.stage == "staging")
        for case, share in found
        if share > 0.5
    ]


def _incident_of(case: PastCase) -> Place:
    return case.chain_id, case.incident or case.hash


def _one_an_incident(hits: Iterable[_Hit]) -> list[_Hit]:
    """Keep each incident's first hit, and every case that has a label."""
    kept, told = [], set()
    for hit in hits:
        if hit.case.labels or _incident_of(hit.case) not in told:
            kept.append(hit)
        told.add(_incident_of(hit.case))
    return kept


def _summarise(store: Store, names: Names, cases: list[PastCase]) -> None:
    """Use today's names and trace where the row is still stored; else the alert's words stand."""
    found = find_all(store, (case.hash for case in cases), None) if cases else {}
    for case in cases:
        for stored in found.get(case.hash, []):
            if stored.row["chain_id"] == case.chain_id:
                case.learn(summary=account_of(stored, names).summary)


def _described(hit: _Hit, alerts: int) -> RecalledEpisode:
    case, similarity = hit.case, hit.similarity
    told = ("block_number", "time", "protocol", "kind", "usd", "summary")
    notes = dict.fromkeys(label.note for label in case.labels if label.note)
    return RecalledEpisode(
        **{name: case.facts.get(name) for name in told},
        hash=case.hash,
        chain_id=case.chain_id,
        stage=case.stage,
        label=case.labels[0].label if case.labels else None,
        labels=[label.label for label in case.labels],
        note=" · ".join(notes) or None,
        concepts=case.facts.get("concepts", []),
        strength=round(case.strength, 3),
        similarity=similarity,
        confidence=None if similarity is None else round(similarity * case.strength, 3),
        completed=hit.completed,
        severity=case.severity,
        incident=case.incident,
        alerts=alerts,
    )
