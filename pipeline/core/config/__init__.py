"""Settings: flags beat the environment, which beats `golem.toml`."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from pipeline.core.config.alerts import AlertsConfig
from pipeline.core.config.clock import ClockConfig
from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.config.memories import MemoriesConfig
from pipeline.core.config.names import NamesConfig
from pipeline.core.config.rpc import RpcConfig
from pipeline.core.config.section import Section
from pipeline.core.config.store import StoreConfig
from pipeline.core.config.triage import TriageConfig

__all__ = ["GolemConfig", "load_config"]


class GolemConfig(Section):
    store: StoreConfig = StoreConfig()
    clock: ClockConfig = ClockConfig()
    triage: TriageConfig = TriageConfig()
    names: NamesConfig = NamesConfig()
    rpc: RpcConfig = RpcConfig()
    kafka: KafkaConfig = KafkaConfig()
    alerts: AlertsConfig = AlertsConfig()
    memories: MemoriesConfig = MemoriesConfig()


def load_config(
    path: Path | None = None, *, flags: Mapping[str, object] | None = None
) -> GolemConfig:
    """Read the settings. `flags` maps "section.key" to a value; None leaves the key alone."""
    sections = msgspec.toml.decode(path.read_bytes()) if path else {}
    for overrides in ({"store.data_dir": os.environ.get("GOLEM_DATA_DIR")}, flags or {}):
        for name, value in overrides.items():
            if value is not None:
                section, key = name.split(".")
                sections.setdefault(section, {})[key] = value
    return msgspec.convert(sections, GolemConfig)
