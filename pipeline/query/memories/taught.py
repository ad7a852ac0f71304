"""What readers have told the store: period names, outcomes and verdicts.

These belong to no chain and never touch a score, so the journal is their only copy, and they are
folded from it on reading.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from hdc.memory.associations import Associations
from hdc.memory.consensus import Panel, Vote
from pipeline.core.errors import UsageError
from pipeline.learning.labels.authors import CONSENSUS
from pipeline.learning.memories.results import Consensus, Verdict
from pipeline.query.memories.settling import hash_in
from storage import Store
from storage.files.folds import Labels
from storage.types.entries import (
    Entry,
    OutcomeEntry,
    RegimeNameEntry,
    SettlementEntry,
    VerdictEntry,
)


def check_entry(entry: Entry) -> None:
    """Say in a user's words why the journal would refuse an entry."""
    body = msgspec.structs.asdict(entry)
    try:
        msgspec.msgpack.decode(msgspec.msgpack.encode(entry), type=type(entry))
    except UnicodeError as error:
        raise UsageError(f"{getattr(error, 'object', entry)!r:.80} is not valid Unicode") from None
    except (msgspec.ValidationError, TypeError) as error:
        problem, _, key = str(error).rstrip("`").partition(" - at `$.")
        wanted = "a number from 0 to 1" if "float" in problem else "text of 1 to 200 characters"
        given = f"{body.get(key, body)!r:.80}"
        raise UsageError(f"the {key or 'entry'} must be {wanted}, got {given}") from None


def namings(store: Store) -> list[RegimeNameEntry]:
    kept: list[RegimeNameEntry] = []
    for naming in store.journal.every(RegimeNameEntry):
        kept = [*kept, naming] if naming.states else [n for n in kept if n.name != naming.name]
    return kept


def strategies(store: Store, inherited: Iterable[OutcomeEntry] = ()) -> Associations:
    memory = Associations()
    for entry in (*inherited, *store.journal.every(OutcomeEntry)):
        memory.record(entry.strategy, entry.regime, entry.outcome)
    return memory


@dataclass
class _Case:
    votes: dict[str, Vote] = field(default_factory=dict)
    outcome: str | None = None
    settled_at: float = float("inf")


def consensus(store: Store, asked: str | None) -> list[Consensus]:
    """One case or all: the open ones first, and of those the most disputed."""
    panel, found = Panel(), []
    taught: dict[str | None, set[str]] = {}
    for label in store.journal.fold(Labels()).all():
        if label.author == CONSENSUS:
            taught.setdefault(label.hash, set()).add(label.label)
    # A settled case is shown with the trust that its voters had before it.
    for name, case in sorted(_cases(store).items(), key=lambda item: item[1].settled_at):
        if asked in (None, name):
            found.append(_merged(panel, name, case, sorted(taught.get(hash_in(name), ()))))
        if case.outcome is not None:
            panel.settle(case.votes, case.outcome)
    found.reverse()
    return sorted(found, key=lambda c: (c.outcome is not None, -c.disagreement))


def _cases(store: Store) -> dict[str, _Case]:
    cases: dict[str, _Case] = {}
    for each in store.journal.read(VerdictEntry, SettlementEntry):
        if not isinstance(entry := each.entry, VerdictEntry | SettlementEntry):
            continue
        case = cases.setdefault(entry.case, _Case())
        if isinstance(entry, SettlementEntry):
            case.outcome, case.settled_at = entry.outcome, min(case.settled_at, each.number)
        elif case.outcome is None:
            case.votes[entry.voter] = Vote(entry.position, entry.confidence)
    return cases


def _merged(panel: Panel, name: str, case: _Case, labels: list[str]) -> Consensus:
    agreement = panel.merge(case.votes)
    return Consensus(
        case=name,
        position=agreement.position,
        share=max(agreement.shares.values(), default=0.0),
        disagreement=agreement.disagreement,
        shares=agreement.shares,
        verdicts=[
            Verdict(
                voter=voter,
                position=vote.position,
                confidence=vote.confidence,
                trust=round(panel.trust(voter), 3),
            )
            for voter, vote in case.votes.items()
        ],
        outcome=case.outcome,
        labels=labels,
    )
