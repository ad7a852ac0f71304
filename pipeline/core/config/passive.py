"""Sections that Golem checks and hands to extensions, but does not act on."""

import math
from typing import Annotated, Literal

from msgspec import Meta

from pipeline.core.config.section import Amount, Count, Port, PositiveInt, Section, Share

BasisPoints = Annotated[int, Meta(ge=0, le=10_000)]
TimeOfDay = Annotated[str, Meta(pattern=r"^([01]\d|2[0-3]):[0-5]\d$")]
Usdc = Annotated[str, Meta(pattern=r"^\d+(\.\d+)?$")]
CustodyMode = Literal["delegation", "embedded", "localkey"]
DeploymentMode = Literal["hosted", "self-hosted"]


class SpendingLimits(Section):
    per_transaction: Amount = 10_000
    per_session: Amount = 50_000
    per_day: Amount = 100_000


class SafetyConfig(Section):
    max_asset_count: Count = 10
    max_position_size_bps: BasisPoints = 2_500
    max_concentration_bps: BasisPoints = 3_000
    min_collateral_ratio_bps: Count = 12_500
    max_drawdown_bps: BasisPoints = 1_300
    drawdown_window_seconds: PositiveInt = 86_400
    min_rebalance_interval_seconds: Count = 3_600
    max_rebalances_per_day: Count = 24
    allow_arbitrary_calldata: bool = False
    spending_limits: SpendingLimits = SpendingLimits()


class DelegationBounds(Section):
    max_daily_spend_usd: Amount = 1_000
    max_total_calls: Count = 10_000


class CustodyConfig(Section):
    mode: CustodyMode = "delegation"
    delegation_bounds: DelegationBounds | None = None


class StyxVault(Section):
    retention_days: PositiveInt = 90
    backup_interval_ticks: PositiveInt = 200


class StyxClade(Section):
    enabled: bool = False
    sync_interval_ticks: PositiveInt = 50


class StyxBudget(Section):
    max_per_tick: Amount = 0.01
    daily_budget: Amount = 0.5
    monthly_budget: Amount = 10


class StyxConfig(Section):
    enabled: bool = False
    host: str | None = None
    vault: StyxVault = StyxVault()
    clade: StyxClade = StyxClade()
    budget: StyxBudget = StyxBudget()


class SuccessionConfig(Section):
    enabled: bool = True
    auto: bool = False
    budget_usdc: Amount = 50
    strategy_drift_allowed: Share = 0.3
    inheritance_confidence: Share = 0.4
    min_playbook_divergence: Share = 0.15


class DaimonConfig(Section):
    enabled: bool = True
    appraisal_model: Literal["chain_of_emotion", "rule_based", "disabled"] = "chain_of_emotion"
    mood_decay_rate: Share = 0.95
    grief_duration_ticks: Count = 100


class DreamPhases(Section):
    replay: Share = 0.45
    imagination: Share = 0.35
    consolidation: Share = 0.20

    def __post_init__(self) -> None:
        if not math.isclose(self.replay + self.imagination + self.consolidation, 1, abs_tol=1e-6):
            raise ValueError("the three shares must add up to 1")


class DreamsConfig(Section):
    enabled: bool = True
    schedule: Literal["operator", "autonomous", "hybrid"] = "hybrid"
    inference_provider: str | None = None
    autonomous_threshold: Share = 0.8
    budget_fraction: Share = 0.08
    terminal_cutoff: Share = 0.15
    max_staged_revisions: Count = 10
    window_start_utc: TimeOfDay = "02:00"
    window_end_utc: TimeOfDay = "06:00"
    phases: DreamPhases = DreamPhases()


class OracleAttention(Section):
    active_max: Count = 15
    watched_max: Count = 60
    scanned_max: Count = 500


class OracleGate(Section):
    category_threshold: Share = 0.60
    inaction_margin: Share = 0.05
    inheritance_coefficient: Share = 0.70


class OracleCalibration(Section):
    min_samples: PositiveInt = 30
    refit_interval: PositiveInt = 50


class OracleConfig(Section):
    enabled: bool = True
    residual_buffer_size: PositiveInt = 256
    target_coverage: Share = 0.85
    min_correction_samples: PositiveInt = 10
    novelty_threshold: Amount = 2.0
    forgetting_rate: Share = 0.005
    compaction_window_seconds: PositiveInt = 604_800
    attention: OracleAttention = OracleAttention()
    gate: OracleGate = OracleGate()
    calibration: OracleCalibration = OracleCalibration()


class EconomicClock(Section):
    enabled: bool = True
    death_reserve_floor_usdc: Amount = 0.30
    death_reserve_share: Share = 0.02
    conservation_threshold: Share = 0.30
    terminal_threshold: Share = 0.05


class EpistemicClock(Section):
    fitness_window: PositiveInt = 2_000
    senescence_threshold: Share = 0.35


class StochasticClock(Section):
    base_hazard_rate: Share = 1e-6
    age_hazard_coefficient: Share = 1e-5
    max_hazard_rate: Share = 1e-3
    seed: Count | None = None


class Demurrage(Section):
    rate: Share = 0.05
    interval_ticks: PositiveInt = 5_000
    archive_threshold: Share = 0.1


class MortalityConfig(Section):
    immortal: bool = False
    economic: EconomicClock = EconomicClock()
    epistemic: EpistemicClock = EpistemicClock()
    stochastic: StochasticClock = StochasticClock()
    demurrage: Demurrage = Demurrage()


class ComputeConfig(Section):
    mode: DeploymentMode = "hosted"
    tier: Literal["micro", "small", "medium", "large"] = "small"


class MirageConfig(Section):
    url: str | None = None
    host: str = "127.0.0.1"
    port: Port = 8545
    timeout_ms: PositiveInt = 30_000
    retry_attempts: Count = 3
    retry_backoff_ms: Count = 500
