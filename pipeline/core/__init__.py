"""Settings, errors, shared state, events, extensions and taint: what an extension imports."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.core.affect import BehavioralPhase, PadVector, PlutchikEmotion
    from pipeline.core.arena import TickArena
    from pipeline.core.config import GolemConfig, load_config
    from pipeline.core.context import Context
    from pipeline.core.cortex import CorticalSnapshot, CorticalState, read_cortex
    from pipeline.core.errors import GolemError
    from pipeline.core.events import Custom, Event, Gap, Subsystem
    from pipeline.core.extension import Extension
    from pipeline.core.fabric import EventFabric
    from pipeline.core.identity import GolemId
    from pipeline.core.messages import (
        Alert,
        Allow,
        Analyser,
        Block,
        Case,
        Message,
        Modify,
        Routed,
        Steer,
        ToolCall,
        ToolResult,
        Turn,
        Verdict,
    )
    from pipeline.core.taint import Secret, TaintedString, TaintLabel
    from pipeline.core.tiers import CognitiveTier

__all__ = [
    "Alert",
    "Allow",
    "Analyser",
    "BehavioralPhase",
    "Block",
    "Case",
    "CognitiveTier",
    "Context",
    "CorticalSnapshot",
    "CorticalState",
    "Custom",
    "Event",
    "EventFabric",
    "Extension",
    "Gap",
    "GolemConfig",
    "GolemError",
    "GolemId",
    "Message",
    "Modify",
    "PadVector",
    "PlutchikEmotion",
    "Routed",
    "Secret",
    "Steer",
    "Subsystem",
    "TaintLabel",
    "TaintedString",
    "TickArena",
    "ToolCall",
    "ToolResult",
    "Turn",
    "Verdict",
    "load_config",
    "read_cortex",
]

# Lightest first. They load on first use, because `golem --help` imports this package.
_MODULES = """errors taint tiers identity affect messages events fabric cortex config context
extension arena"""


def __getattr__(name: str) -> object:
    if name in __all__:
        for module_name in _MODULES.split():
            module = importlib.import_module(f"{__name__}.{module_name}")
            if name in vars(module):
                return vars(module)[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
