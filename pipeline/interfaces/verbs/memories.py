"""Asking the memories, and telling them what happened."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.core.errors import NotFoundError, UsageError
from pipeline.evm.names import Names
from pipeline.interfaces.verbs.access import Access
from pipeline.learning.memories.results import (
    Advice,
    Attention,
    Consensus,
    Drift,
    Found,
    Legacy,
    Period,
    RecalledEpisode,
)
from pipeline.query.wanted import checked_kinds, checked_usd
from storage.types.entries import (
    Entry,
    LegacyEntry,
    OutcomeEntry,
    RegimeNameEntry,
    SettlementEntry,
    VerdictEntry,
)

if TYPE_CHECKING:
    from pipeline.query.memories.periods import Periods


def find(
    access: Access,
    expression: str,
    *,
    n: int = 20,
    chain_id: int | None = None,
    kind: str | Iterable[str] | None = None,
    min_usd: float | None = None,
) -> list[Found]:
    """Search all stored transactions by description, the highest score first.

    `a + b` asks for both in one transaction, and `a * b` for both at one contract.
    `kind` is one kind or several, and `min_usd` the least dollars at stake.
    With either, the expression may be empty.
    """
    from pipeline.query.memories.find import find

    wanted = checked_kinds(kind), checked_usd(min_usd)
    return find(access.store, Names(access.config), expression, _positive(n), chain_id, *wanted)


def recall(
    access: Access, cue: str | None = None, *, n: int = 10, chain_id: int | None = None
) -> list[RecalledEpisode]:
    """Bring back incidents and labelled cases, the worst first, or those that fit a cue.

    A cue is a transaction hash or some words.
    """
    from pipeline.query.memories.recall import recall

    names, learned = Names(access.config, access.store), _episodes(access, chain_id)
    return recall(access.store, names, learned, cue, _positive(n), chain_id)


def drift(
    access: Access,
    *,
    chain_id: int | None = None,
    protocol: str | None = None,
    history: bool = False,
) -> list[Drift]:
    """Each chain's last window and its busy protocols; or all windows kept, newest first."""
    from pipeline.learning.memories.codec import unpack
    from pipeline.query.memories.spread import joined_drift

    found = []
    for shards in _memories(access, chain_id).values():
        reports = joined_drift([unpack(state["drift"], list[Drift]) for state in shards])
        if protocol is not None:
            reports = [d for d in reports if (d.protocol or "").lower() == protocol.lower()]
        found += [d for d in reports if history or d.time == reports[-1].time]
    return sorted(found, key=lambda d: (-d.time, d.chain_id, bool(d.protocol), -d.distance))


def regime(access: Access, *, chain_id: int | None = None, history: bool = False) -> list[Period]:
    """Each chain's present regime; or all regimes kept, newest first."""
    periods = _periods(access, chain_id)
    return periods.history() if history else periods.present()


def when(access: Access, terms: Mapping[str, str], *, chain_id: int | None = None) -> list[Period]:
    """The periods in which every term held, such as `{"gas": "spike"}`, newest first."""
    return _periods(access, chain_id).when(terms)


def attention(access: Access, *, chain_id: int | None = None) -> list[Attention]:
    """The signal weights that feedback has taught in each regime."""
    return _periods(access, chain_id).attention()


def name_regime(
    access: Access,
    name: str,
    *,
    from_block: int | None = None,
    to_block: int | None = None,
    chain_id: int | None = None,
) -> None:
    """Name some blocks, or else the present regime. Every like period takes the name."""
    if from_block is not None and to_block is not None and from_block > to_block:
        raise UsageError(f"the period ends at block {to_block}, before it starts")
    _tell(access, _periods(access, chain_id).naming(_plain(name), from_block, to_block))


def forget_regime(access: Access, name: str) -> None:
    """Take back a name that this store gave."""
    from pipeline.query.memories.taught import namings

    if all(naming.name != _plain(name) for naming in namings(access.store)):
        raise NotFoundError(f"this store has named no regime {name!r}")
    _tell(access, RegimeNameEntry(_plain(name), []))


def advise(
    access: Access, *, regime: str | None = None, strategy: str | None = None
) -> list[Advice]:
    """Rank the strategies of a regime, the regimes of a strategy, or all pairs."""
    from pipeline.query.memories.legacy.imported import inherited_outcomes
    from pipeline.query.memories.taught import strategies

    memory = strategies(access.store, inherited_outcomes(access.store))
    return [
        Advice(
            strategy=pair.left,
            regime=pair.right,
            fit=round(pair.fit, 3),
            mean_outcome=round(pair.mean, 3),
            outcomes=pair.count,
        )
        for pair in memory.rank(left=strategy and _plain(strategy), right=regime and _plain(regime))
    ]


def record_outcome(
    access: Access,
    strategy: str,
    outcome: float,
    *,
    regime: str | None = None,
    chain_id: int | None = None,
) -> Advice:
    """Record how a strategy did, from 0 to 1, in a regime; by default the present one."""
    if regime is None:
        if len(present := _periods(access, chain_id).present()) != 1:
            known = "several chains have one" if present else "none is known yet"
            raise UsageError(f"say which regime the outcome belongs to: {known}")
        regime = present[0].name
    _tell(access, OutcomeEntry(_plain(strategy), _plain(regime), outcome))
    return advise(access, regime=regime, strategy=strategy)[0]


def consensus(access: Access, case: str | None = None) -> list[Consensus]:
    """Merge the verdicts on one case, or on each: the open and most disputed first."""
    from pipeline.query.memories.taught import consensus

    return consensus(access.store, case and _plain(case))


def vote(
    access: Access, case: str, *, voter: str, position: str, confidence: float = 1.0
) -> Consensus:
    """Give a verdict on a case, in place of this voter's earlier one."""
    if any(known.outcome for known in consensus(access, case)):
        raise UsageError(f"{case} is settled, and takes no more verdicts")
    _tell(access, VerdictEntry(_plain(case), _plain(voter), _plain(position), confidence))
    return consensus(access, case)[0]


def settle_case(
    access: Access, case: str, outcome: str, *, important: bool | None = None, teach: bool = True
) -> Consensus:
    """Say what a case turned out to be, which moves its voters' trust.

    With `teach`, a stored transaction gets the outcome as a label, and a verdict too if
    `important` is given or the outcome is a word such as "exploit" or "benign".
    """
    from pipeline.query.memories.settling import entries_to_teach, labels_of
    from pipeline.query.queue.reader import Reader

    if not consensus(access, case):
        raise NotFoundError(f"nobody has given a verdict on {case!r}")
    _tell(access, SettlementEntry(_plain(case), _plain(outcome)))
    if teach:
        reader, labels = Reader(access.store, access.config), labels_of(_plain(outcome), important)
        access.append(entries_to_teach(access.store, reader, case, labels))
    return consensus(access, case)[0]


def export_legacy(access: Access, path: str | os.PathLike[str]) -> Legacy:
    """Write what this store has learned and inherited to a file."""
    from pipeline.query.memories.legacy.export import legacy_of, summary
    from pipeline.query.memories.legacy.file import write_legacy

    if access.store.exists:
        legacy = legacy_of(access.store, Names(access.config), _episodes(access, None))
        if any(g.shards or g.regimes or g.strategies for g in legacy.generations):
            return summary(Path(path), write_legacy(Path(path), legacy), legacy, 0)
    raise NotFoundError(
        "there is nothing to pass on yet: it takes an alert, a label, a named regime or an "
        "outcome. Start with `golem ingest`"
    )


def import_legacy(access: Access, path: str | os.PathLike[str]) -> Legacy:
    """Make the writer of a legacy file this store's parent. A bad file changes nothing."""
    from pipeline.query.memories.legacy.export import summary
    from pipeline.query.memories.legacy.file import read_legacy
    from pipeline.query.memories.legacy.imported import news_in

    legacy, size = read_legacy(Path(path))
    if news := news_in(legacy, access.store, Path(path)):
        access.writable_store().journal.append(LegacyEntry(news))
    return summary(Path(path), size, legacy, len(news))


def _memories(access: Access, chain_id: int | None) -> dict[int, list[dict[str, bytes]]]:
    found: dict[int, list[dict[str, bytes]]] = {}
    for chain, state in access.learned_by_shard("memories"):
        if chain_id in (None, chain):
            found.setdefault(chain, []).append(state)
    return found


def _episodes(access: Access, chain_id: int | None) -> list[tuple[int, bytes]]:
    learned = access.learned_by_shard("memories")
    return [(chain, state["episodes"]) for chain, state in learned if chain_id in (None, chain)]


def _periods(access: Access, chain_id: int | None) -> "Periods":
    from pipeline.query.memories.periods import Periods

    return Periods(access.store, _memories(access, chain_id), access.config.clock.theta_seconds)


def _tell(access: Access, entry: Entry) -> None:
    """No shard acts on these entries, so there is none to wait for."""
    from pipeline.query.memories.taught import check_entry

    check_entry(entry)
    access.writable_store().journal.append(entry)


def _positive(n: int) -> int:
    if n < 1:
        raise UsageError(f"n must be 1 or more, got {n}")
    return min(n, 2**31)


def _plain(text: str) -> str:
    """One spelling for a name, so that "Exploit" and "exploit " agree."""
    return " ".join(text.lower().split())
