"""The `[rpc]` section."""

from pipeline.core.config.section import Section


class RpcConfig(Section):
    """Following a node."""
