"""The engine's side of the runtime. Only `extra_signals` ever waits for an extension."""

import threading

from pipeline.core import events
from pipeline.core.config import GolemConfig
from pipeline.core.messages import Alert
from pipeline.evm.facts import Facts
from pipeline.runtime.engine.report import ChainNotice, Report
from pipeline.runtime.extensions.host import Host, ToolboxFactory
from pipeline.runtime.extensions.live_status import LiveStatus
from pipeline.runtime.extensions.signals import ExtensionSignals, Signals
from pipeline.runtime.routing.agent import Agent
from pipeline.runtime.routing.inputs import alert_of
from storage import Store

_MEMORY_EVENTS = {
    "drift": events.DriftDetected,
    "regime": events.RegimeChanged,
    "consolidation": events.EpisodesConsolidated,
}


class Runtime:
    """One for each writing process; its shards may call it from several threads.

    With no extensions it starts no thread.
    """

    def __init__(self, config: GolemConfig, store: Store, toolbox: ToolboxFactory) -> None:
        self._host = Host(config, store, toolbox)
        self.events = self._host.events
        self._live_status = LiveStatus(self._host)
        self._lock = threading.Lock()
        self._agent: Agent | None = None
        self._signals: ExtensionSignals | None = None
        self._host.open()
        if self._host.registry.extensions:
            self._agent = Agent(self._host)
            self._signals = ExtensionSignals(self._host, self._agent.tell_error)

    def extra_signals(self, facts: Facts) -> Signals:
        """Take one chain's fresh rows, before they are scored."""
        with self._lock:
            self._live_status.see(facts.behaviour_id)
            return self._signals.of(facts.batch) if self._signals else {}

    def committed(self, report: Report) -> None:
        """Publish what a commit did. Each tick follows the alerts of the blocks before it."""
        alerts = [alert_of(stored) for stored in report.alerts]
        with self._lock:
            for told in report.notices:
                if told.notice.kind == "tick":
                    alerts = self._tick(told, alerts)
                elif told.notice.kind == "merge":
                    self.events.emit(events.IndexMerged(report.shard))
                elif payload := _MEMORY_EVENTS.get(told.notice.kind):
                    self.events.emit(payload(told.chain_id, told.notice.body))
            for alert in alerts:
                self._raise(alert)
            self._live_status.write(report, pending=self._agent.pending if self._agent else 0)

    def close(self) -> None:
        """When this returns, the last turn's verdicts are in the journal."""
        with self._lock:
            agent, self._agent, self._signals = self._agent, None, None
        if agent:
            agent.close()
        elif not self._host.registry.extensions:
            self._host.close()

    def _tick(self, told: ChainNotice, alerts: list[Alert]) -> list[Alert]:
        body, later = told.notice.body, []
        for alert in alerts:
            if alert.chain_id == told.chain_id and (alert.block_number or 0) < body["block_number"]:
                self._raise(alert)
            else:
                later.append(alert)
        self.events.tick += 1
        self.events.emit(
            events.HeartbeatTick(told.chain_id, body["block_number"], body["time"], body["delta"])
        )
        if self._agent:
            self._agent.tick()
        return later

    def _raise(self, alert: Alert) -> None:
        self.events.emit(events.TriageAlert(alert))
        if self._agent:
            self._agent.offer(alert)
