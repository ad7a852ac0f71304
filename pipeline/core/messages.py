"""The values that pass between Golem and an extension. All are frozen: a hook returns a change."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pipeline.core.errors import UsageError
from pipeline.core.taint import TaintedString
from pipeline.core.tiers import CognitiveTier

SessionReason = Literal["start", "resume", "close"]


@dataclass(frozen=True, kw_only=True)
class Alert:
    kind: str  # "transaction", or what the memories raised, such as "drift"
    chain_id: int
    hash: str | None
    block_number: int | None
    score: float | None
    reasons: tuple[TaintedString, ...]
    withdrawn: bool = False  # by a reorg; only sinks see these
    summary: TaintedString | None = None  # what happened, in one sentence
    severity: str = "info"  # or "warning" or "critical"
    tx_kind: str | None = None
    usd: float | None = None  # at stake
    incident: str | None = None
    addresses: tuple[str, ...] = ()


@dataclass(frozen=True)
class Turn:
    tick: int
    alerts: tuple[Alert, ...]  # best first


@dataclass(frozen=True)
class Message:
    role: str
    text: TaintedString


@dataclass(frozen=True, kw_only=True)
class Case:
    """An alert on its way to an analyser."""

    alert: Alert
    tier: CognitiveTier
    analyser: str
    signals: Mapping[str, float]  # strengths from 0 to 1, by name
    transaction: Mapping[str, Any]  # hashes, addresses, bytes and numbers only
    system_prompt: str
    messages: tuple[Message, ...]


@dataclass(frozen=True, kw_only=True)
class Analyser:
    """One way to judge a case: the lowest tier that may use it, and its usual cost."""

    name: str
    tier: CognitiveTier = CognitiveTier.T0
    cost_usd: float = 0.0

    def __post_init__(self) -> None:
        CognitiveTier(self.tier)
        _check_cost(self.cost_usd)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """`important` teaches the signals' weights, and `label` names the case. Either may be None."""

    important: bool | None = None
    label: str | None = None
    note: str = ""
    mute: bool = False
    cost_usd: float | None = None  # what it really cost, if not the analyser's usual figure

    def __post_init__(self) -> None:
        _check_cost(self.cost_usd or 0)
        if self.important not in (True, False, None):
            raise UsageError(f"important must be True, False or None, not {self.important!r}")
        if not isinstance(self.label, str | None) or not isinstance(self.note, str):
            raise UsageError("a verdict's label and note must be text")
        if self.mute and not self.label:
            raise UsageError("a verdict that mutes needs a label")


def _check_cost(cost_usd: float) -> None:
    if not math.isfinite(cost_usd) or cost_usd < 0:
        raise UsageError(f"cost_usd must be zero or more, not {cost_usd}")


@dataclass(frozen=True)
class Routed:
    """What became of one alert in a turn."""

    alert: Alert
    tier: CognitiveTier
    analyser: str | None
    verdict: Verdict | None


@dataclass(frozen=True)
class Steer:
    """A label, mute or watch that came from outside the turn."""

    kind: str
    subject: str  # the hash or the address
    text: TaintedString


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any]
    writes: bool = False


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    rows: tuple[Mapping[str, Any], ...]


@dataclass(frozen=True)
class Allow:
    """Let it pass; returning None says the same."""


@dataclass(frozen=True)
class Modify:
    """Go on with a changed copy, such as `dataclasses.replace(call, arguments=...)`."""

    value: Any


@dataclass(frozen=True)
class Block:
    reason: str


Action = Allow | Modify | Block | None
