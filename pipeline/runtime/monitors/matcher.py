"""Turns stored rows into alerts. The live path and `monitors test` both go through here."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from operator import or_
from typing import Any

import msgspec
import numpy as np

from pipeline.evm.names.units import told_apart
from pipeline.evm.transaction import Transaction, unpack
from pipeline.runtime.monitors import findings
from pipeline.runtime.monitors.findings import Finding, Subject, is_worse
from pipeline.runtime.monitors.floods import Flood
from pipeline.runtime.monitors.lookup import CHANGE, MONEY, Touched
from pipeline.runtime.monitors.outflows import limits, outflows
from pipeline.runtime.monitors.rules import Rule, Rules
from pipeline.runtime.monitors.state import FLOOD, QUERY, TOLD, WINDOW, State
from pipeline.runtime.monitors.windows import Outflow, Sum, Window
from storage import Alert, Batch, StorageError
from storage.types.batch import Indices

_log = logging.getLogger(__name__)

Hits = list[tuple[Transaction, Touched]]


def hits_in(batch: Batch, rules: Rules) -> Hits:
    found = rules.lookup.hits(batch)
    if not found:
        return []
    rows = batch.take_transactions(np.fromiter(found, np.int64), batch.records)
    return list(zip(unpack(rows), found.values(), strict=True))


class Matcher:
    """It gathers `alerts`, which must be committed together with the changes to `state`."""

    def __init__(
        self, rules: Rules, state: State, on_held: Callable[[Alert], None] = lambda _: None
    ) -> None:
        self.rules, self.state = rules, state
        self.alerts: list[Alert] = []
        self._on_held = on_held
        self._windows: dict[bytes, Window] = {}
        self._floods: dict[bytes, Flood] = {}
        self._holding: set[bytes] = set()  # the floods that owe a summary
        self._changed: set[bytes] = set()
        self._take_up_state()

    def match(self, hits: Hits) -> None:
        for stored, touched in hits:
            subject = Subject(stored, self.rules.names)
            every = (rule for address in sorted(touched) for rule in self.rules.by_address[address])
            for rule in dict.fromkeys(every):
                addresses = rule.addresses(subject.chain.id)
                if own := {each: meaning for each, meaning in touched.items() if each in addresses}:
                    self._tell(rule, subject, self._findings(rule, subject, own))
        for window in self._windows.values():
            window.save()
        self._windows.clear()  # other shards add to them

    def untold_drains(self) -> Indices:
        """Give the rows to match again, now that other shards' outflows have become known."""
        rules = {rule.window_key: rule for rule in self.rules.all if rule.window}
        seqs = set()
        for key in self.state.changed_by_peers(WINDOW) if rules else ():
            rule, unit, chain_id = rules.get(key[1:9]), key[9:-8], int.from_bytes(key[-8:])
            limit = rule and limits(rule, chain_id, self.rules.names).get(unit)
            if rule and limit and (step := Window(self.state, key, rule.window or 0).untold(limit)):
                seqs.add(step.seq)
        return np.array(sorted(seqs), np.int64)

    def match_queried(self, rule: Rule, rows: list[tuple[Transaction, Mapping[str, Any]]]) -> None:
        for stored, row in rows:
            subject = Subject(stored, self.rules.names)
            self._tell(
                rule, subject, _guarded(rule, subject, partial(findings.queried, subject, row))
            )

    def sum_up_floods(self, now: Callable[[int, int], int] | None = None) -> None:
        """Give the summaries that are due at `now(chain, its last match)`, or else all."""
        for key in sorted(self._holding):
            flood = self._floods[key]
            at = now(int.from_bytes(key[-8:]), flood.last) if now else None
            if summary := flood.sum_up() if at is None else flood.advance(at):
                self.alerts.append(summary)
            if not flood.largest:
                self._holding.discard(key)
                self.state.put(key, flood)

    def forget_dead(self, live: Callable[[Indices], Indices]) -> None:
        """Take the rows that a reorg took out of the windows and the floods."""
        windows = {key: self.state.get(key, list[Outflow]) or [] for key in self.state.keys(WINDOW)}
        seqs = {each.seq for entries in windows.values() for each in entries}
        seqs.update(seq for key in self._holding for seq in self._floods[key].held.values())
        if not seqs or not (dead := seqs - set(live(np.array(sorted(seqs))).tolist())):
            return
        for key, entries in windows.items():
            if len(kept := [each for each in entries if each.seq not in dead]) < len(entries):
                self.state.put(key, kept or None)
        for key in self._holding:
            self._floods[key].forget(dead)
            self.state.put(key, self._floods[key])

    def save_floods(self) -> None:
        for key in self._changed:
            self.state.put(key, self._floods[key])
        self._changed.clear()

    def _take_up_state(self) -> None:
        """Load the floods, and drop what belongs to monitors that are gone."""
        rules, state = self.rules.all, self.state
        for prefix, known in (
            (WINDOW, {rule.window_key for rule in rules if rule.window}),
            (QUERY, {rule.key for rule in rules if rule.sql}),
            (FLOOD, names := {rule.key for rule in rules}),
            (TOLD, names),
        ):
            for key in state.keys(prefix):
                flood = state.get(key, Flood) if prefix == FLOOD else None
                if key[1:9] not in known:
                    self.alerts += filter(None, [flood.sum_up() if flood else None])
                    state.put(key, None)
                elif flood:
                    self._floods[key] = flood
        self._holding = {key for key, flood in self._floods.items() if flood.largest}

    def _findings(self, rule: Rule, subject: Subject, touched: Touched) -> list[Finding]:
        def find() -> Iterator[Finding]:
            if meanings & CHANGE:
                yield from findings.control(rule, subject)
            if meanings & MONEY:
                yield from outflows(rule, subject, sums)
            yield from findings.named(rule, subject)
            if rule.kinds or rule.config.min_score:
                yield from findings.kind_or_score(rule, subject, tuple(sorted(touched)))

        meanings = rule.meanings & reduce(or_, touched.values())
        # `told_apart` may word a message twice, and a window must count a transaction once.
        counted: dict[bytes, Sum] = {}
        sums = partial(self._add, rule, subject.chain.id, counted)
        return _guarded(rule, subject, lambda: list(find()))

    def _add(
        self,
        rule: Rule,
        chain_id: int,
        counted: dict[bytes, Sum],
        unit: bytes,
        entry: Outflow,
        limit: int,
    ) -> Sum:
        key = WINDOW + rule.window_key + unit + chain_id.to_bytes(8)
        if key not in self._windows:
            self._windows[key] = Window(self.state, key, rule.window or 0)
        if unit not in counted:
            counted[unit] = self._windows[key].add(entry, limit)
        return counted[unit]

    def _tell(self, rule: Rule, subject: Subject, found: list[Finding]) -> None:
        if not found:
            return
        row, place = subject.row, rule.key + subject.chain.id.to_bytes(8)
        told_key = TOLD + place + bytes.fromhex(row["hash"][2:])
        told = self._told(told_key)
        if not (news := [finding for finding in found if is_worse(finding, told)]):
            return
        alert = _alert(rule, subject, news)
        now = int(time.time()) if row["block_time"] is None else row["block_time"]
        flood = self._floods.setdefault(FLOOD + place, Flood(now))
        self._changed.add(FLOOD + place)
        self.alerts += filter(None, [flood.advance(now)])
        if flood.lets_through(news, row["hash"]):
            # A late trace may show more than was told, and that is a message of its own.
            again = int(told.get("", 0))
            self.alerts.append(
                msgspec.structs.replace(alert, id=f"{alert.id}:{again}") if again else alert
            )
            self.state.put(told_key, told | {f.sort: f.size for f in news} | {"": again + 1.0})
        else:
            flood.hold(alert, news, row["seq"], now)
            self._holding.add(FLOOD + place)
            self._on_held(alert)

    def _told(self, key: bytes) -> dict[str, float]:
        """Give the size told of each sort, and under "" the number of messages."""
        shape = dict[str, float]
        every = [self.state.get(key, shape) or {}, *self.state.of_peers(key, shape)]
        return max(every, key=lambda told: told.get("", 0))


def _guarded(rule: Rule, subject: Subject, find: Callable[[], list[Finding]]) -> list[Finding]:
    """One strange row must neither stop the writer nor pass in silence."""
    try:
        return told_apart(find)
    except StorageError:
        raise
    except Exception as error:
        _log.exception("monitor %r could not read %s", rule.name, subject.row["hash"])
        text = f"Golem could not check a transaction of {rule.name} ({type(error).__name__})."
        return [Finding("unchecked", 0, text, is_doubtful=True)]


def _alert(rule: Rule, subject: Subject, news: list[Finding]) -> Alert:
    row, severity = subject.row, rule.config.severity
    if severity == "critical" and all(finding.is_doubtful for finding in news):
        severity = "warning"
    sentences = tuple(dict.fromkeys(finding.text for finding in news))
    before, lead, after = " ".join(sentences).partition(f"{subject.lead} ")
    parties = (address for finding in news for address in finding.addresses)
    return Alert(
        **{key: row[key] for key in ("chain_id", "hash", "block_number", "block_hash", "score")},
        timestamp=row["block_time"],
        reasons=sentences,
        summary=before + lead + (after.replace(lead, "It ") if lead else ""),
        tx_kind=row.get("kind"),
        usd=next((finding.usd for finding in news if finding.usd), row.get("usd")),
        severity=severity,
        monitor=rule.name,
        notify=rule.config.notify,
        addresses=tuple(dict.fromkeys([*parties, row["from_address"]])),
    )
