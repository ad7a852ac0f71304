"""Golem's four topics, and the shard layout that they fix for every worker."""

from dataclasses import dataclass

from msgspec.structs import replace

from pipeline.core.config import GolemConfig
from pipeline.core.errors import ConfigError
from pipeline.evm.chains import Chains
from pipeline.runtime.engine.stores import open_store
from pipeline.stream import shard_messages
from pipeline.stream.cluster import Cluster, Topic
from pipeline.stream.values import MAX_MESSAGE_BYTES
from storage import Store


@dataclass(frozen=True)
class Topics:
    events: Topic
    shards: Topic
    alerts: Topic
    rejects: Topic
    spread: int
    chains: Chains | None = None  # for the times in `events`, if any chain has a unit of its own


def prepare_store(cluster: Cluster, config: GolemConfig) -> tuple[Store, Topics]:
    """Make what is missing of the topics and the store; a new store takes the topics' layout."""
    topics = ensure_topics(cluster, config)
    section = replace(config.store, shards=topics.shards.partitions, spread=topics.spread)
    return open_store(replace(config, store=section), create=True), topics


def ensure_topics(cluster: Cluster, config: GolemConfig) -> Topics:
    """Make the topics that are missing, laid out as the store or else the settings say."""
    store, prefix = open_store(config), config.kafka.prefix
    shards = store.shards if store.exists else config.store.shards
    spread = store.spread if store.exists else config.store.spread
    topic = cluster.ensure(
        f"{prefix}.shards", partitions=shards or 1, max_bytes=shard_messages.MAX_MESSAGE_BYTES
    )
    _require_same("shards", topic, found=topic.partitions, wanted=shards)
    chains = Chains(config.names.chains)
    return Topics(
        chains=chains if any(chain.time_unit != "s" for chain in chains) else None,
        spread=_agree_on_spread(cluster, topic, spread),
        shards=topic,
        events=cluster.ensure(
            f"{prefix}.events", partitions=config.kafka.partitions, max_bytes=MAX_MESSAGE_BYTES
        ),
        alerts=cluster.ensure(f"{prefix}.alerts", partitions=1),
        rejects=cluster.ensure(f"{prefix}.rejects", partitions=1),
    )


def _agree_on_spread(cluster: Cluster, topic: Topic, wanted: int | None) -> int:
    # A topic has no room for settings of ours, so every shard message states the spread.
    found = shard_messages.spread_in(cluster.last_headers(topic))
    if found is not None:
        _require_same("spread", topic, found=found, wanted=wanted)
        return found
    spread = wanted or 1
    if spread > topic.partitions:
        raise ConfigError(f"store.spread = {spread}, but {topic.name} has fewer partitions")
    cluster.send_once(topic, b"", shard_messages.headers(spread=spread, origin=None))
    return spread


def _require_same(setting: str, topic: Topic, *, found: int, wanted: int | None) -> None:
    if wanted not in (None, found):
        raise ConfigError(
            f"{topic.name} is laid out for {setting} = {found}, but the store or its settings "
            f"have {setting} = {wanted}. Use the same layout, or another kafka.prefix"
        )
