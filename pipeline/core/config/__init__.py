"""Settings: flags beat the environment, which beats `golem.toml`."""

from pipeline.core.config.loader import load_config
from pipeline.core.config.root import GolemConfig

__all__ = ["GolemConfig", "load_config"]
