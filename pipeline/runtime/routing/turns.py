"""One turn: route the pending alerts, have them analysed, and journal the verdicts."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import msgspec

from pipeline.core.errors import ExtensionError, UsageError
from pipeline.core.events import HeartbeatComplete, InferenceComplete, InferenceStart
from pipeline.core.messages import Alert, Block, Case, Routed, Steer, Turn, Verdict
from pipeline.core.taint import TaintedString, TaintLabel
from pipeline.core.tiers import CognitiveTier
from pipeline.evm.transaction import Transaction, unpack
from pipeline.learning.labels.authors import ANALYSER_PREFIX, taint_of
from pipeline.runtime.extensions.host import Host
from pipeline.runtime.routing import inputs
from pipeline.runtime.routing.analyser_record import AnalyserRecord
from pipeline.runtime.routing.inputs import Row
from pipeline.runtime.routing.results import Route
from pipeline.runtime.routing.router import Router, daily_budget
from pipeline.runtime.routing.spending import Decision
from pipeline.runtime.routing.verdicts import VerdictWriter
from storage.types.entries import Entry, LabelEntry, UnlabelEntry, UnwatchEntry, WatchEntry
from storage.types.errors import BucketUnavailableError

_RECENT_ALERTS = 500


class Turns:
    """For one thread. Setting `abandoned` from another ends the turn before its next write."""

    def __init__(self, host: Host) -> None:
        self.abandoned = threading.Event()
        self._host = host
        self._registry = host.registry
        self._record = AnalyserRecord(host.config.routing, host.store)
        self._router = Router(host.config, self._record)
        self._verdicts = VerdictWriter(host.store, host.config)
        self._analysers = {a.name: (e, a) for e in host.registry.extensions for a in e.analysers}
        self._steered_through = host.store.journal.last()
        self._warned = False
        self._recent: dict[int, dict[str, float]] = defaultdict(dict)
        self.remember(map(inputs.alert_of, host.store.alerts()))

    def take(
        self, tick: int, pending: Sequence[Alert], between: Callable[[], None] = lambda: None
    ) -> list[Route]:
        """`between` runs before each alert, for work that should not wait for a long turn."""
        started = time.perf_counter()
        turn = Turn(tick, tuple(sorted(pending, key=lambda alert: -(alert.score or 0))))
        self._steer()
        self._registry.notify("on_turn_start", turn)
        if pending:
            self._registry.notify("on_before_agent_start", turn)
        routes, outcomes = [], []
        for waiting in turn.alerts:
            between()
            if self.abandoned.is_set():
                break
            alert = self._registry.gate("on_input", waiting)
            if isinstance(alert, Block) or waiting.hash is None:
                continue
            # No row is found if a reorg has taken it since.
            for stored in unpack(self._host.store.find([waiting.hash], chain_id=waiting.chain_id)):
                route, routed = self._handle(alert, stored)
                routes.append(route)
                outcomes.append(routed)
        self._registry.notify("on_turn_end", tuple(outcomes))
        self._registry.notify("on_after_turn", turn)
        verdicts = sum(routed.verdict is not None for routed in outcomes)
        milliseconds = 1000 * (time.perf_counter() - started)
        self._host.events.emit(HeartbeatComplete(milliseconds, len(pending), verdicts))
        return routes

    def route(self, row: Row) -> Route:
        """Say where a transaction would go, and spend nothing."""
        self._record.grade_verdicts()
        awake = [
            a for e, a in self._analysers.values() if not self._registry.is_resting(e, "analyse")
        ]
        scores = list(self._recent[row["chain_id"]].values())
        return self._router.route(row, awake, scores, self._host.cortex.snapshot())

    def remember(self, alerts: Iterable[Alert]) -> None:
        """Add to the recent alerts, against which a new one is ranked."""
        for alert in alerts:
            if alert.hash and alert.score is not None and not alert.withdrawn:
                recent = self._recent[alert.chain_id]
                recent[alert.hash] = alert.score
                if len(recent) > _RECENT_ALERTS:
                    del recent[next(iter(recent))]

    def _handle(self, alert: Alert, stored: Transaction) -> tuple[Route, Routed]:
        row = stored.row
        route = self.route(row)
        tier, verdict = CognitiveTier(route.tier), None
        self._registry.notify(
            "on_debug", f"{route.hash}: {tier.name}, {route.analyser or 'nobody'} ({route.why})"
        )
        if (name := route.analyser) is not None:
            case = self._registry.gate(
                "on_before_provider_request",
                self._case(alert, row, tier, name),
                strict=True,
            )
            if isinstance(case, Block):
                route = msgspec.structs.replace(route, analyser=None, why=case.reason)
            else:
                verdict = self._analyse(case, stored, name)
                self._registry.notify("on_agent_end", Routed(alert, tier, name, verdict))
        route = msgspec.structs.replace(route, budget_left_usd=self._show_budget(tier))
        if verdict is not None:
            route = msgspec.structs.replace(route, important=verdict.important, label=verdict.label)
        return route, Routed(alert, tier, route.analyser, verdict)

    def _case(self, alert: Alert, row: Row, tier: CognitiveTier, analyser: str) -> Case:
        return Case(
            alert=alert,
            tier=tier,
            analyser=analyser,
            signals=inputs.signals_of(row),
            transaction=inputs.transaction_of(row),
            system_prompt=self._registry.transform("on_system_prompt", inputs.SYSTEM_PROMPT),
            messages=self._registry.transform("on_context", inputs.messages_of(alert)),
        )

    def _analyse(self, case: Case, stored: Transaction, name: str) -> Verdict | None:
        row, (extension, analyser) = stored.row, self._analysers[name]
        spending, cost = self._record.spending, analyser.cost_usd
        # Paid first, so that two workers cannot spend the same dollar and a crash refunds nothing.
        if not spending.charge(cost, limit=daily_budget(self._host.config)):
            return None
        self._registry.notify("on_agent_start", case)
        self._host.events.emit(InferenceStart(row["hash"], case.tier, name))
        try:
            verdict: Verdict | None = self._registry.call(extension, "analyse", case, gives=Verdict)
        except ExtensionError:
            verdict = None
        if verdict is not None and verdict.cost_usd is not None:
            spending.charge(verdict.cost_usd - cost)
            cost = verdict.cost_usd
        if verdict is not None and not self._journal(verdict, stored, name, cost):
            verdict = None
        label = verdict.label if verdict else None
        tainted = TaintedString(label, TaintLabel.LLM_OUTPUT) if label else None
        self._host.events.emit(InferenceComplete(row["hash"], name, cost, tainted))
        return verdict

    def _journal(self, verdict: Verdict, stored: Transaction, name: str, cost: float) -> bool:
        if self.abandoned.is_set():
            return False
        try:
            while not self._write(verdict, stored, name):
                if self.abandoned.wait(1):
                    return False
        except UsageError as error:
            owner = self._analysers[name][0].name
            self._host.report(ExtensionError(owner, f"verdict refused: {error}"), "analyse")
            return False
        decision = Decision(name, verdict.important, verdict.label, cost, time.time())
        self._record.spending.record(stored.row["chain_id"], stored.row["hash"], decision)
        return True

    def _write(self, verdict: Verdict, stored: Transaction, name: str) -> bool:
        """A verdict is paid for, so it waits out the bucket's outage."""
        try:
            self._verdicts.write(verdict, stored, author=ANALYSER_PREFIX + name)
        except BucketUnavailableError as error:
            self._host.warn("bucket", f"a verdict waits for the bucket: {error}")
            return False
        return True

    def _show_budget(self, tier: CognitiveTier) -> float:
        config = self._host.config
        budget, spent = daily_budget(config), self._record.spending.spent_today()
        low = spent > 0 and spent >= config.heartbeat.cost_warning_threshold * budget
        if low and not self._warned:
            self._host.warn("budget", f"analysers have spent ${spent:.2f} of today's ${budget:.2f}")
        self._warned = low
        left = max(round(budget - spent, 9), 0.0)
        self._host.cortex.write_engine(
            inference_budget_remaining=min(left, 1e30), current_tier=tier
        )
        return left

    def _steer(self) -> None:
        if not self._registry.having("on_steer"):
            return
        for each in self._host.store.journal.read(after=self._steered_through):
            self._steered_through = each.number
            if steer := _steer_of(each.entry):
                self._registry.notify("on_steer", steer)


def _steer_of(entry: Entry) -> Steer | None:
    """Put a label or a watch as `on_steer` takes it. Analysers' own labels are left out."""
    match entry:
        case LabelEntry(author=author) if not (author or "").startswith(ANALYSER_PREFIX):
            text = TaintedString(entry.label, taint_of(author))
            return Steer("mute" if entry.mute else entry.kind, entry.hash, text)
        case UnlabelEntry(hash=subject, label=words) | WatchEntry(address=subject, note=words):
            return Steer(entry.kind, subject, TaintedString(words or "", TaintLabel.USER_INPUT))
        case UnwatchEntry():
            return Steer(entry.kind, entry.address, TaintedString("", TaintLabel.USER_INPUT))
    return None
