"""What a rule finds in one transaction, in words. Outflows have a module of their own."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from pipeline.evm.account import account_of
from pipeline.evm.account.outcome import Outcome
from pipeline.evm.account.phrases import Phrases, counted, listed
from pipeline.evm.account.summary import change_text
from pipeline.evm.calls import calls_of
from pipeline.evm.chains import ZERO_ADDRESS
from pipeline.evm.control import DELEGATED, ControlChange, control_changes_of
from pipeline.evm.dollars import Prices, prices_of
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset, Transfer, net_changes, transfers_of
from pipeline.runtime.monitors.arguments import Use
from pipeline.runtime.monitors.rules import HASH_COLUMNS, Rule

_MOST_CHANGES, _MOST_VALUES, _LONGEST_VALUE, _LONGEST_SUMMARY = 4, 8, 80, 500
_WORSE = 2  # times the size of what was told


class Finding(NamedTuple):
    sort: str  # findings of one sort tell of the same thing, and differ only in size
    size: float
    text: str  # whole sentences, which several findings may share
    addresses: tuple[str, ...] = ()
    usd: float | None = None
    number: float = 0  # the largest argument of an event or a function
    is_urgent: bool = False  # no flood holds it back
    is_doubtful: bool = False  # it may be a spam token's invention, so is never critical


def is_worse(finding: Finding, told: Mapping[str, float]) -> bool:
    if finding.sort not in told:
        return True
    return finding.size > 0 and finding.size >= _WORSE * told[finding.sort]


class Subject:
    """A transaction under the rules. Each fact is worked out once, and only if a rule asks."""

    def __init__(self, stored: Transaction, names: Names) -> None:
        self.stored, self.row, self.names = stored, stored.row, names
        self.chain = names.chain(stored.row["chain_id"])
        self.usd: float = stored.row.get("usd") or 0

    @cached_property
    def transfers(self) -> list[Transfer]:
        return transfers_of(self.stored, self.chain)

    @cached_property
    def net(self) -> dict[str, dict[Asset, int]]:
        return net_changes(self.transfers, self.chain)

    @cached_property
    def prices(self) -> Prices:
        return prices_of(self.stored)

    @cached_property
    def changes(self) -> list[ControlChange]:
        return control_changes_of(self.stored, self.names)

    @cached_property
    def say(self) -> Phrases:
        return Phrases(Outcome(self.stored, self.chain), self.names)

    @property
    def lead(self) -> str:
        return f"A transaction from {self.say.name(self.say.outcome.actor)}"

    @property
    def summary(self) -> str:
        return account_of(self.stored, self.names).summary


def control(rule: Rule, subject: Subject) -> Iterator[Finding]:
    own = rule.addresses(subject.chain.id)
    changes = [change for change in subject.changes if change.contract in own]
    if changes:
        told = [change_text(subject.say, change) for change in changes[:_MOST_CHANGES]]
        if len(changes) > _MOST_CHANGES:
            told.append(f"made {counted(len(changes) - _MOST_CHANGES, 'more change')} of control")
        text = f"{subject.lead} {listed(told)}."
        for contract, did, party in changes:
            # New code can do anything, so no earlier change stands for it.
            code = party if did == DELEGATED or "upgrade" in did else ""
            parties = (party, contract) if party else (contract,)
            yield Finding(f"{did} {contract} {code}", 0, text, parties)
    elif not subject.stored.calls and subject.row["status"] != 0:
        for call in calls_of(subject.row, subject.names):
            if call.unread and call.account in own:
                text = (
                    f"{subject.lead} asked {subject.say.party(call.account)} for calls that Golem "
                    "could not read, so a change of control cannot be ruled out."
                )
                yield Finding("unread", 0, text, (call.account,), is_doubtful=True)
    for frame in subject.stored.calls:
        contract = frame["from_address"]
        if frame["call_type"] == "SELFDESTRUCT" and contract in own and not frame["reverted"]:
            text = f"{subject.lead} had {subject.say.party(contract)} self-destruct."
            yield Finding(f"destroyed {contract}", 0, text, (contract,))


def named(rule: Rule, subject: Subject) -> Iterator[Finding]:
    own = rule.addresses(subject.chain.id)
    if rule.named and (uses := list(rule.named.uses(subject.stored, own, subject.names))):
        use = max(uses, key=lambda each: (each.is_checked, each.size))
        text = _use_text(use, subject) + f" It has {len(uses):,} such matches." * (len(uses) > 1)
        values = (use.arguments or {}).values()
        parties = (v for v in values if isinstance(v, str) and len(v) == 42 and v[:2] == "0x")
        addresses = use.contract, *(party for party in parties if party != ZERO_ADDRESS)
        yield Finding(f"named {use.is_checked}", subject.usd, text, addresses)
        yield Finding(f"number {use.is_checked}", use.size, text, addresses, number=use.size)


def _use_text(use: Use, subject: Subject) -> str:
    contract = subject.say.party(use.contract)
    call = f"{use.signature.name}({_values(use.arguments) if use.arguments is not None else '…'})"
    if use.signature.kind == "event":
        text = f"{subject.lead} made {contract} log {call}."
    elif subject.stored.calls or use.contract == subject.row["to_address"]:
        text = f"{subject.lead} called {call} on {contract}."
    else:
        text = f"{subject.lead} asked for {call} on {contract}."
    return text + " Its arguments could not be checked against the condition." * (
        not use.is_checked
    )


def kind_or_score(rule: Rule, subject: Subject, addresses: tuple[str, ...]) -> Iterator[Finding]:
    kind, score, least = subject.row.get("kind"), subject.row["score"], rule.config.min_score
    if kind in rule.kinds:
        text = f"A transaction of the kind {kind} touched {rule.name}: {subject.summary}"
        yield Finding(f"kind {kind}", subject.usd, text, addresses)
    if least is not None and score >= least:
        text = f"A transaction that scores {score:.2f} touched {rule.name}: {subject.summary}"
        text = f"It scores {score:.2f}." if kind in rule.kinds else text
        yield Finding(f"score {int(score * 10)}", subject.usd, text, addresses)


def queried(subject: Subject, row: Mapping[str, Any]) -> list[Finding]:
    """Word a row of a monitor's query: by its `summary`, else by its columns and what happened."""
    if row.get("summary"):
        return [Finding("sql", subject.usd, _cut(str(row["summary"]), _LONGEST_SUMMARY))]
    shown = _values({name: value for name, value in row.items() if name not in HASH_COLUMNS})
    text = subject.summary + f" The query gave {shown}." * bool(shown)
    return [Finding("sql", subject.usd, text)]


def _values(values: Mapping[str, Any]) -> str:
    shown = [
        f"{name} = {'unknown' if value is None else _cut(str(value), _LONGEST_VALUE)}"
        for name, value in list(values.items())[:_MOST_VALUES]
    ]
    return ", ".join(shown + ["…"] * (len(values) > _MOST_VALUES))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
