"""Watch one chain, and each of its busy protocols, for drift."""

import msgspec
import numpy as np
import pyarrow as pa

from hdc.memory.drift import DriftReport, DriftSentinel, Window
from pipeline.core.config.memories import MemoriesConfig
from pipeline.evm.names import Names
from pipeline.learning.learner import Emit, Notice
from pipeline.learning.memories.mix import Mix, shifts
from pipeline.learning.memories.results import Drift, FeatureShift
from pipeline.learning.memories.sample import Rows, Sample, SampleState
from pipeline.learning.protocols.protocols import family_name
from storage.types.batch import offsets_of

_BUSY_PROTOCOLS, _BUSY_ROWS = 5, 50
_STREAMS_KEPT = 12
_REPORTS_KEPT = 1500
# One protocol's mix swings far more than the chain's, and several are tested at once.
_PROTOCOL_LENIENCE = 2.5


class _Mixes(msgspec.Struct):
    """One for each of a sentinel's windows."""

    reference: list[Mix] = []
    pending: Mix | None = None


class _Stream(msgspec.Struct):
    protocol: str | None
    reference: list[Window]
    pending: Window | None
    last_distance: float | None
    mixes: _Mixes = msgspec.field(default_factory=_Mixes)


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
        self._mixes = {stream.protocol: stream.mixes for stream in state.streams}
        for stream in state.streams:
            sentinel = self._sentinel(stream.protocol)
            sentinel.reference, sentinel.pending = stream.reference, stream.pending
            sentinel.last_distance = stream.last_distance

    def state(self) -> TrafficState:
        streams = [
            _Stream(group, each.reference, each.pending, each.last_distance, self._mixes[group])
            for group, each in self._sentinels.items()
        ]
        return TrafficState(self.sample.state(), streams)

    def close(self, time: int) -> list[Drift]:
        """Test the window that a Delta tick ends."""
        if not self.sample:
            return []
        rows, told = self.sample.gathered()
        self.sample = Sample(SampleState())
        streams: dict[str | None, tuple[Rows, pa.Table]] = {None: (rows, told)}
        keys, counts = np.unique(rows.protocols, return_counts=True)
        offsets = offsets_of(rows.sizes)
        for busy in np.argsort(-counts, kind="stable")[:_BUSY_PROTOCOLS]:
            members = np.flatnonzero(rows.protocols == keys[busy])
            if len(members) >= _BUSY_ROWS and (name := told["group"][members[0]].as_py()):
                streams[name] = rows.take(members, offsets), told.take(members)
        tested = (self._test(group, *own, rows, time) for group, own in streams.items())
        found = [drift for drift in tested if drift]
        self._keep(found)
        return found

    def go_back(self, time: int, *, erase: bool) -> None:
        self.sample = Sample(SampleState())
        if erase:
            self.reports = [drift for drift in self.reports if drift.time <= time]

    def _test(
        self, group: str | None, rows: Rows, told: pa.Table, window: Rows, time: int
    ) -> Drift | None:
        sentinel, mix = self._sentinel(group), Mix.of(int(window.blocks[0]), told)
        mixes, report = self._mixes[group], sentinel.observe(rows.window())
        earlier, mix = mixes.reference, mixes.pending + mix if mixes.pending else mix
        if sentinel.pending is not None:
            mixes.pending = mix
            return None
        mixes.reference, mixes.pending = [*earlier, mix][-len(sentinel.reference) :], None
        if report is None:
            return None
        drift = self._described(report, group, (mix.first_block, int(window.blocks[-1])), time)
        if report.severity == "healthy":
            return drift
        kinds, protocols = (shifts(earlier, mix, column) for column in ("kind", "protocol"))
        example = _example(report, kinds, rows, told)
        return msgspec.structs.replace(drift, kinds=kinds, protocols=protocols, example=example)

    def _sentinel(self, protocol: str | None) -> DriftSentinel:
        lenience = _PROTOCOL_LENIENCE if protocol else 1
        known = self._sentinels.pop(protocol, None)  # and put back last, as the latest used
        self._sentinels[protocol] = known or DriftSentinel(
            warning_distance=self._settings.drift_warning_distance * lenience,
            critical_distance=self._settings.drift_critical_distance * lenience,
        )
        self._mixes.setdefault(protocol, _Mixes())
        if len(self._sentinels) > _STREAMS_KEPT:
            oldest = next(iter(self._sentinels))
            del self._sentinels[oldest], self._mixes[oldest]
        return self._sentinels[protocol]

    def _described(
        self, report: DriftReport, group: str | None, blocks: tuple[int, int], time: int
    ) -> Drift:
        # A group of look-alikes is no protocol, and must not read as one.
        alike = group and group.startswith(family_name(""))
        return Drift(
            chain_id=self._chain_id,
            protocol=f"calls that look {group}" if alike else group,
            time=time,
            from_block=blocks[0],
            to_block=blocks[1],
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


def _example(
    report: DriftReport, kinds: list[FeatureShift], rows: Rows, told: pa.Table
) -> str | None:
    """The latest row with the most of what grew: the moved features, and the first such kind."""
    grown = np.array([key for key, was, now in report.moved if now > was], np.uint64)
    owners = np.repeat(np.arange(len(rows.sizes)), rows.sizes)
    points = np.bincount(owners[np.isin(rows.features, grown)], minlength=len(rows.sizes))
    if kind := next((shift.feature for shift in kinds if shift.after > shift.before), None):
        points += told["kind"].to_numpy() == kind
    best = len(points) - 1 - int(points[::-1].argmax())
    return told["hash"][best].as_py() if points[best] else None


def _summary(drift: Drift) -> str:
    stream = f"the traffic of {drift.protocol}" if drift.protocol else "the chain's traffic"
    moved = [*drift.kinds[:1], *drift.protocols[:1], *drift.moved][:3]
    blocks = f"blocks {drift.from_block} to {drift.to_block}"
    return f"{drift.severity} drift in {stream}, {blocks}: {'; '.join(map(str, moved))}"
