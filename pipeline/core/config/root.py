"""All the sections of `golem.toml`."""

import msgspec

from pipeline.core.config import agent, passive
from pipeline.core.config.alerts import AlertsConfig
from pipeline.core.config.clock import ClockConfig
from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.config.memories import MemoriesConfig
from pipeline.core.config.monitors import MonitorConfig
from pipeline.core.config.names import NamesConfig
from pipeline.core.config.notify import NotifyConfig
from pipeline.core.config.prices import PricesConfig
from pipeline.core.config.rpc import RpcConfig
from pipeline.core.config.section import Section
from pipeline.core.config.source import Source
from pipeline.core.config.store import StoreConfig
from pipeline.core.config.triage import TriageConfig
from pipeline.core.config.web import WebConfig


class GolemConfig(Section):
    """Every setting. `load_config` checks values; building one by hand does not."""

    store: StoreConfig = StoreConfig()
    clock: ClockConfig = ClockConfig()
    triage: TriageConfig = TriageConfig()
    names: NamesConfig = NamesConfig()
    prices: PricesConfig = PricesConfig()
    rpc: RpcConfig = RpcConfig()
    kafka: KafkaConfig = KafkaConfig()
    alerts: AlertsConfig = AlertsConfig()
    memories: MemoriesConfig = MemoriesConfig()
    web: WebConfig = WebConfig()
    extensions: agent.ExtensionsConfig = agent.ExtensionsConfig()
    routing: agent.RoutingConfig = agent.RoutingConfig()
    mcp: agent.McpConfig = agent.McpConfig()

    golem: agent.GolemSection = agent.GolemSection()
    heartbeat: agent.HeartbeatConfig = agent.HeartbeatConfig()
    inference: agent.InferenceConfig = agent.InferenceConfig()
    safety: passive.SafetyConfig = passive.SafetyConfig()
    custody: passive.CustodyConfig = passive.CustodyConfig()
    styx: passive.StyxConfig = passive.StyxConfig()
    succession: passive.SuccessionConfig = passive.SuccessionConfig()
    daimon: passive.DaimonConfig = passive.DaimonConfig()
    dreams: passive.DreamsConfig = passive.DreamsConfig()
    oracle: passive.OracleConfig = passive.OracleConfig()
    mortality: passive.MortalityConfig = passive.MortalityConfig()
    compute: passive.ComputeConfig = passive.ComputeConfig()
    mirage: passive.MirageConfig = passive.MirageConfig()

    monitors: tuple[MonitorConfig, ...] = ()
    notify: dict[str, NotifyConfig] = msgspec.field(default_factory=dict)

    source: Source = Source()
