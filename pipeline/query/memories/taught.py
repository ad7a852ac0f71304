"""What readers have told the store: period names, outcomes and verdicts.

These belong to no chain and never touch a score, so the journal is their only copy, and they are
folded from it on reading.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from hdc.memory.associations import Associations
from hdc.memory.consensus import Panel, Vote
from pipeline.core.config.section import Share
from pipeline.core.errors import UsageError
from pipeline.learning.memories.results import Consensus, Verdict
from storage import Store

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class Naming(msgspec.Struct, tag="regime_name"):
    """The states of a period, each with its share of the time. None of them forgets the name."""

    name: Name
    states: list[tuple[dict[str, str], float]]


class Outcome(msgspec.Struct, tag="outcome"):
    strategy: Name
    regime: Name
    outcome: Share


class Ballot(msgspec.Struct, tag="verdict"):
    case: Name
    voter: Name
    position: Name
    confidence: Share


class Settlement(msgspec.Struct, tag="settlement"):
    case: Name
    outcome: Name


Entry = Naming | Outcome | Ballot | Settlement


def checked_body(entry: Entry) -> tuple[str, dict[str, object]]:
    """Give an entry's kind and body for the journal, which could never be rid of a bad one."""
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
    return str(entry.__struct_config__.tag), body


def namings(store: Store) -> list[Naming]:
    kept: list[Naming] = []
    for control in store.journal.read(kinds=["regime_name"]):
        naming = msgspec.convert(control.body, Naming)
        kept = [*kept, naming] if naming.states else [n for n in kept if n.name != naming.name]
    return kept


def strategies(store: Store, inherited: Iterable[Outcome] = ()) -> Associations:
    own = (msgspec.convert(c.body, Outcome) for c in store.journal.read(kinds=["outcome"]))
    memory = Associations()
    for entry in (*inherited, *own):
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
    # A settled case is shown with the trust that its voters had before it.
    for name, case in sorted(_cases(store).items(), key=lambda item: item[1].settled_at):
        if asked in (None, name):
            found.append(_merged(panel, name, case))
        if case.outcome is not None:
            panel.settle(case.votes, case.outcome)
    found.reverse()
    return sorted(found, key=lambda c: (c.outcome is not None, -c.disagreement))


def _cases(store: Store) -> dict[str, _Case]:
    cases: dict[str, _Case] = {}
    for control in store.journal.read(kinds=["verdict", "settlement"]):
        body = control.body
        case = cases.setdefault(body["case"], _Case())
        if control.kind == "settlement":
            case.outcome, case.settled_at = body["outcome"], min(case.settled_at, control.number)
        elif case.outcome is None:
            case.votes[body["voter"]] = Vote(body["position"], body["confidence"])
    return cases


def _merged(panel: Panel, name: str, case: _Case) -> Consensus:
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
    )
