"""What each destination is owed, summed over the shards."""

import msgspec

from pipeline.core.config import GolemConfig
from pipeline.runtime.notify.targets import TOPIC, target_names
from storage import Store
from storage.types.values import StoreStatus


class DestinationStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The counts are of alerts and withdrawals."""

    name: str
    waiting: int = 0
    delivered: int | None = 0  # not counted for the alerts topic
    failed: int = 0  # refused for good, and set aside
    dropped: int = 0  # pushed out of a full queue
    too_old: int = 0  # not sent, for the age of their blocks
    problem: str | None = None  # why the last try failed
    active: bool = True  # False once a writer has run without it in its settings


def destination_statuses(
    store: Store, config: GolemConfig, topic: StoreStatus | None
) -> list[DestinationStatus]:
    """List the destinations that the store knows, and those of `config` that it does not yet.

    `topic` gives the outboxes, if workers take them to the alerts topic.
    """
    shards = store.destinations()
    names = {name for each in shards for name in each}
    statuses = []
    for name in sorted(names.union(target_names(config))):
        parts = [each[name] for each in shards if name in each]
        counts = ("waiting", "delivered", "failed", "dropped", "too_old")
        statuses.append(
            DestinationStatus(
                name=name,
                **{count: sum(getattr(part, count) for part in parts) for count in counts},
                problem=next((part.problem for part in parts if part.problem), None),
                active=not parts or any(part.subscription for part in parts),
            )
        )
    if topic:
        waiting = sum(shard.outbox for shard in topic.shards)
        dropped = sum(shard.outbox_dropped for shard in topic.shards)
        statuses.append(
            DestinationStatus(name=TOPIC, waiting=waiting, dropped=dropped, delivered=None)
        )
    return statuses
