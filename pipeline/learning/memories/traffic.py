"""Watch one chain, and each of its busy protocols, for drift."""

import msgspec
import numpy as np

from hdc.memory.drift import DriftReport, DriftSentinel, Window
from pipeline.core.config.memories import MemoriesConfig
from pipeline.evm.names import Names
from pipeline.learning.learner import Emit, Notice
from pipeline.learning.memories.results import Drift, FeatureShift
from pipeline.learning.memories.sample import Rows, Sample, SampleState
from storage.types.batch import offsets_of

_BUSY_PROTOCOLS, _BUSY_ROWS = 5, 50
_STREAMS_KEPT = 12
_REPORTS_KEPT = 1500
# One protocol's mix swings far more than the chain's, and several are tested at once.
_PROTOCOL_LENIENCE = 2.5


class _Stream(msgspec.Struct):
    protocol: str | None
    reference: list[Window]
    pending: Window | None
    last_distance: float | None


class TrafficState(msgspec.Struct):
    sample: SampleState = msgspec.field(default_factory=SampleState)
    streams: list[_Stream] = []


class Traffic:
    """`reports` holds the chain's windows, and a protocol's unhealthy windows and its last."""

    def __init__(
        self,
        state: TrafficState,
        reports: list[Drift],
        *,
        settings: MemoriesConfig,
        names: Names,
        chain_id: int,
        emit: Emit,
    ) -> None:
        self.sample, self.reports = Sample(state.sample), reports
        self._settings, self._names, self._chain_id, self._emit = settings, names, chain_id, emit
        self._sentinels: dict[str | None, DriftSentinel] = {}
        for stream in state.streams:
            sentinel = self._sentinel(stream.protocol)
            sentinel.reference, sentinel.pending = stream.reference, stream.pending
            sentinel.last_distance = stream.last_distance

    def state(self) -> TrafficState:
        streams = [
            _Stream(protocol, sentinel.reference, sentinel.pending, sentinel.last_distance)
            for protocol, sentinel in self._sentinels.items()
        ]
        return TrafficState(self.sample.state(), streams)

    def close(self, time: int) -> list[Drift]:
        """Test the window that a Delta tick ends."""
        if not self.sample:
            return []
        rows, names = self.sample.gathered()
        self.sample = Sample(SampleState())
        streams: dict[str | None, Rows] = {None: rows}
        keys, counts = np.unique(rows.protocols, return_counts=True)
        offsets = offsets_of(rows.sizes)
        for busy in np.argsort(-counts, kind="stable")[:_BUSY_PROTOCOLS]:
            members = np.flatnonzero(rows.protocols == keys[busy])
            if len(members) >= _BUSY_ROWS and (name := names[members[0]].as_py()):
                streams[name] = rows.take(members, offsets)
        found = []
        for protocol, members_rows in streams.items():
            if report := self._sentinel(protocol).observe(members_rows.window()):
                found.append(self._described(report, protocol, rows, time))
        self._keep(found)
        return found

    def go_back(self, time: int, *, erase: bool) -> None:
        self.sample = Sample(SampleState())
        if erase:
            self.reports = [drift for drift in self.reports if drift.time <= time]

    def _sentinel(self, protocol: str | None) -> DriftSentinel:
        lenience = _PROTOCOL_LENIENCE if protocol else 1
        known = self._sentinels.pop(protocol, None)  # and put back last, as the latest used
        self._sentinels[protocol] = known or DriftSentinel(
            warning_distance=self._settings.drift_warning_distance * lenience,
            critical_distance=self._settings.drift_critical_distance * lenience,
        )
        if len(self._sentinels) > _STREAMS_KEPT:
            del self._sentinels[next(iter(self._sentinels))]
        return self._sentinels[protocol]

    def _described(self, report: DriftReport, protocol: str | None, rows: Rows, time: int) -> Drift:
        return Drift(
            chain_id=self._chain_id,
            protocol=protocol,
            time=time,
            from_block=int(rows.blocks[0]),
            to_block=int(rows.blocks[-1]),
            severity=report.severity,
            distance=round(report.distance, 4),
            p_value=round(report.p_value, 4),
            trend=None if report.trend is None else round(report.trend, 4),
            transactions=report.rows,
            moved=[
                FeatureShift(
                    feature=self._names.feature(key), before=round(was, 4), after=round(now, 4)
                )
                for key, was, now in report.moved
            ],
        )

    def _keep(self, found: list[Drift]) -> None:
        kept = (d for d in self.reports if d.protocol is None or d.severity != "healthy")
        self.reports = [*kept, *found][-_REPORTS_KEPT:]
        for drift in found:
            if drift.severity != "healthy":
                place = {"block_number": drift.to_block, "timestamp": drift.time}
                body = {**msgspec.to_builtins(drift), **place, "summary": _summary(drift)}
                self._emit(Notice("drift", body, alert=drift.severity == "critical"))


def _summary(drift: Drift) -> str:
    stream = f"the traffic of {drift.protocol}" if drift.protocol else "the chain's traffic"
    return f"{drift.severity} drift in {stream}: {'; '.join(map(str, drift.moved[:3]))}"
