"""The kinds of event, and the payloads of those that Golem itself emits."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any, ClassVar

import msgspec

from pipeline.core.errors import UsageError
from pipeline.core.messages import Alert
from pipeline.core.taint import TaintedString
from pipeline.core.tiers import CognitiveTier


class Subsystem(StrEnum):
    HEARTBEAT = auto()
    PERCEPTION = auto()
    DAIMON = auto()
    MORTALITY = auto()
    GRIMOIRE = auto()
    DREAMS = auto()
    CONTEXT = auto()
    INFERENCE = auto()
    TOOLS = auto()
    RISK = auto()
    COORDINATION = auto()
    LIFECYCLE = auto()
    ENGAGEMENT = auto()
    SESSION = auto()
    CREATURE = auto()
    SYSTEM = auto()


_KINDS_BY_SUBSYSTEM = {
    Subsystem.HEARTBEAT: "heartbeat_tick heartbeat_complete",
    Subsystem.PERCEPTION: "market_observation triage_alert drift_detected regime_changed",
    Subsystem.DAIMON: "daimon_appraisal somatic_marker_fired",
    Subsystem.MORTALITY: "vitality_update phase_transition death_clock_alarm",
    Subsystem.GRIMOIRE: "insight_promoted heuristic_evolved knowledge_decayed warning_activated "
    "scar_recorded causal_link_updated curator_cycle_complete index_merged episodes_consolidated",
    Subsystem.DREAMS: "dream_start dream_phase_transition dream_replay dream_counterfactual "
    "dream_consolidation dream_complete micro_consolidation",
    Subsystem.CONTEXT: "context_assembled context_policy_self_tuned",
    Subsystem.INFERENCE: "inference_start inference_token inference_complete",
    Subsystem.TOOLS: "tool_start tool_progress tool_complete",
    Subsystem.RISK: "permit_created permit_state_change risk_assessment",
    Subsystem.COORDINATION: "clade_sync_complete bloom_updated pheromone_deposited pheromone_read "
    "bloodstain_received causal_edge_published",
    Subsystem.LIFECYCLE: "lifecycle_transition death_initiated successor_spawned health_status",
    Subsystem.ENGAGEMENT: "achievement_unlocked milestone_reached",
    Subsystem.SESSION: "user_message golem_response_chunk",
    Subsystem.CREATURE: "creature_form_evolved expression_updated particle_effect_triggered",
    Subsystem.SYSTEM: "shutdown_initiated resource_warning extension_failed",
}
KINDS: Mapping[str, Subsystem] = {
    kind: subsystem for subsystem, kinds in _KINDS_BY_SUBSYSTEM.items() for kind in kinds.split()
}


class Payload(msgspec.Struct, frozen=True):
    kind: ClassVar[str]


class HeartbeatTick(Payload, frozen=True):
    kind = "heartbeat_tick"
    chain_id: int
    block_number: int
    chain_time: int
    delta: bool


class HeartbeatComplete(Payload, frozen=True):
    kind = "heartbeat_complete"
    duration_ms: float
    alerts: int
    verdicts: int


class TriageAlert(Payload, frozen=True):
    kind = "triage_alert"
    alert: Alert


class MemoryNotice(Payload, frozen=True):
    chain_id: int
    details: Mapping[str, Any]


class DriftDetected(MemoryNotice, frozen=True):
    kind = "drift_detected"


class RegimeChanged(MemoryNotice, frozen=True):
    kind = "regime_changed"


class EpisodesConsolidated(MemoryNotice, frozen=True):
    kind = "episodes_consolidated"


class IndexMerged(Payload, frozen=True):
    kind = "index_merged"
    shard: int


class InferenceStart(Payload, frozen=True):
    kind = "inference_start"
    hash: str
    tier: CognitiveTier
    analyser: str


class InferenceComplete(Payload, frozen=True):
    kind = "inference_complete"
    hash: str
    analyser: str
    cost_usd: float
    label: TaintedString | None


class ToolStart(Payload, frozen=True):
    kind = "tool_start"
    tool: str


class ToolComplete(Payload, frozen=True):
    kind = "tool_complete"
    tool: str
    duration_ms: float
    failed: bool


class ResourceWarning(Payload, frozen=True):
    kind = "resource_warning"
    resource: str
    message: str


class ExtensionFailed(Payload, frozen=True):
    kind = "extension_failed"
    extension: str
    message: TaintedString


class ShutdownInitiated(Payload, frozen=True):
    kind = "shutdown_initiated"


_TYPED: dict[str, type[Payload]] = {
    payload.kind: payload
    for payload in (*Payload.__subclasses__(), *MemoryNotice.__subclasses__())
    if payload is not MemoryNotice
}


class Custom(msgspec.Struct, frozen=True):
    """An extension's event, of one of the `KINDS` that have no class of their own.

    >>> KINDS[Custom("risk_assessment", {"level": "high"}).kind].value
    'risk'
    """

    kind: str
    details: Mapping[str, Any] = {}

    def __post_init__(self) -> None:
        if self.kind in _TYPED:
            raise UsageError(f"{self.kind} has a class of its own: {_TYPED[self.kind].__name__}")
        if self.kind not in KINDS:
            free = ", ".join(kind for kind in KINDS if kind not in _TYPED)
            raise UsageError(f"unknown kind of event {self.kind!r}; the kinds are {free}")


class Event(msgspec.Struct, frozen=True):
    seq: int  # from 0, without holes
    time_ms: int  # the wall clock
    tick: int
    subsystem: Subsystem
    payload: Payload | Custom


class Gap(msgspec.Struct, frozen=True):
    """Stands where a reader came too late for `count` events, numbered from `first_seq`."""

    first_seq: int
    count: int
