"""The `[rpc]` section."""

from pipeline.core.config.section import Count, PositiveFloat, PositiveInt, Section
from pipeline.core.taint import Secret


class RpcConfig(Section):
    """Following a node."""

    url: Secret | None = None
    fallback_urls: tuple[Secret, ...] = ()  # other nodes of the same chain, the best first
    confirmations: Count = 0
    rps: PositiveFloat | None = None  # calls a second; each call of a batch counts
    concurrency: PositiveInt = 4
    batch_size: PositiveInt = 20
    timeout_seconds: PositiveFloat = 30.0
    retries: Count = 4
    backoff_seconds: PositiveFloat = 0.5  # before the first retry; it doubles each time
    poll_seconds: PositiveFloat = 1.0
    gap_retry_seconds: PositiveFloat = 30.0
    patience_seconds: PositiveFloat = 600.0  # for a node that has stopped answering
    traces: bool = False
    tokens: bool = True  # ask each new token for its symbol, decimals and name
    extras_wait_seconds: PositiveFloat = 1.0  # how long blocks wait for a trace, or for tokens
