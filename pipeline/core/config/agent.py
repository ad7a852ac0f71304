"""The sections that drive extensions, the routing of alerts and the MCP server."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from pipeline.core.config.passive import CustodyMode, DeploymentMode, Usdc
from pipeline.core.config.section import (
    Amount,
    FilePath,
    PositiveFloat,
    PositiveInt,
    Section,
    Share,
)
from pipeline.core.taint import Secret

Timeout = Annotated[float, Meta(gt=0, le=86_400)]


class ExtensionsConfig(Section):
    load: tuple[str, ...] = ()  # "module:Class", or the name of an entry point
    files: tuple[FilePath, ...] = ()  # every extension that these Python files define
    discover: bool = True
    disable: tuple[str, ...] = ()
    signal_timeout_seconds: Timeout = 2
    hook_timeout_seconds: Timeout = 10
    analyser_timeout_seconds: Timeout = 120
    shutdown_seconds: Timeout = 30
    max_pending: PositiveInt = 1000
    settings: dict[str, dict[str, Any]] = {}  # noqa: RUF012 (msgspec copies it)


class RoutingConfig(Section):
    rules: bool = False  # offer the shipped rule-based analyser
    rules_important_usd: Amount = 100_000
    outcome_interval_seconds: Annotated[float, Meta(ge=1, le=1e8)] = 86_400
    minimum_support: PositiveInt = 1
    exploration: Amount = 0.5
    cost_scale_usd: PositiveFloat = 1
    hysteresis_margin: Amount = 0
    principals: dict[str, str] = {}  # noqa: RUF012 (author to trust domain; empty admits all)
    key: Secret | None = None

    def __post_init__(self) -> None:
        if self.key is not None and len(self.key.reveal().encode()) < 32:
            raise ValueError("key needs 32 bytes or more")


class McpConfig(Section):
    allow_writes: bool = False
    max_rows: Annotated[int, Meta(ge=1, le=10_000)] = 100
    max_reply_bytes: Annotated[int, Meta(ge=4096)] = 48_000
    sql_seconds: Timeout = 10
    sql_memory_mb: Annotated[int, Meta(ge=64)] = 512


class GolemSection(Section):
    name: Annotated[str, Meta(min_length=1, max_length=64)] | None = None
    strategy_category: Literal["dca", "yield", "lp", "momentum", "multi-protocol", "custom"] = (
        "custom"
    )
    network: Literal["base", "base-sepolia", "anvil"] = "base-sepolia"
    mode: DeploymentMode = "hosted"
    funding: Usdc = "50.00"
    custody_mode: CustodyMode = "delegation"
    transfer_restriction: Literal["strict", "clade", "network", "unrestricted"] = "strict"
    schema_version: Literal[1] = 1


class RegimeMultipliers(Section):
    trending_up: PositiveFloat = 1.0
    trending_down: PositiveFloat = 0.5
    volatile: PositiveFloat = 0.3
    range_bound: PositiveFloat = 2.0
    unknown: PositiveFloat = 0.8


class ProbeThresholds(Section):
    price_delta_low_bps: Amount = 50
    price_delta_high_bps: Amount = 200
    health_factor_low: Amount = 1.5
    health_factor_high: Amount = 1.2
    world_model_drift_low: Share = 0.10
    world_model_drift_high: Share = 0.25


class HeartbeatConfig(Section):
    base_interval_seconds: PositiveFloat = 15
    base_deliberation_threshold: Share = 0.3
    max_daily_cost_usd: Amount = 10
    cost_warning_threshold: Share = 0.7
    cost_soft_cap_threshold: Share = 0.9
    write_batch_size: PositiveInt = 25
    write_batch_flush_interval_ms: PositiveInt = 30_000
    regime_multipliers: RegimeMultipliers = RegimeMultipliers()
    probe_thresholds: ProbeThresholds = ProbeThresholds()

    def __post_init__(self) -> None:
        if self.cost_warning_threshold > self.cost_soft_cap_threshold:
            raise ValueError("cost_warning_threshold cannot be above cost_soft_cap_threshold")


class InferenceConfig(Section):
    payment: Literal["golem_wallet", "prepaid", "diem", "composite"] = "golem_wallet"
    daily_budget_usd: Amount = 5
