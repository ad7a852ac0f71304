"""Bring a store of an older release up to date, a shard at a time, before it is written.

Each step tells from the store itself whether it is due, so a killed migration goes on where it
stopped, and workers that own different shards need not agree on anything. Readers need no step.
"""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from typing import NamedTuple

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import Chains
from pipeline.evm.facts import Facts
from pipeline.runtime.engine.shard_model import ShardModel
from storage import DamageError, ShardBusyError, ShardWriter, Store
from storage.files.faults import crash_point
from storage.index import ShardIndex
from storage.index.reader import is_outdated
from storage.read.layout import FORMAT_VERSION
from storage.types.values import Take

_log = logging.getLogger(__name__)


class Step(NamedTuple):
    name: str
    is_due: Callable[[Store, int], bool]
    run: Callable[[Store, ShardWriter, GolemConfig], None]


def refresh_fingerprints(store: Store, writer: ShardWriter, config: GolemConfig) -> None:
    # Rows are rewritten only once a checkpoint covers them.
    writer.commit_state(checkpoint=ShardModel.recover(store, config, writer).snapshot())
    chains = Chains(config.names.chains)
    writer.compactor.rewrite(lambda batch: Facts.of(batch, chains).fingerprints())


def rebuild_index(store: Store, writer: ShardWriter, _: GolemConfig) -> None:
    with closing(ShardIndex(store, writer.shard)) as index:
        index.rebuild()


def lacks_bounds(store: Store, shard: int) -> bool:
    loose = store.open_shards()[shard].snapshot().catalog.loose if store.exists else []
    return any(part.oldest is None for part in loose)


STEPS = (
    # First, so that an older Golem refuses the store before any of it is new.
    Step(
        "format",
        lambda store, _: store.format_version < FORMAT_VERSION,
        lambda store, *_: store.raise_format(),
    ),
    Step(
        "fingerprints",
        lambda store, shard: store.encoder_of(shard) < store.encoder_version,
        refresh_fingerprints,
    ),
    Step("catalog", lacks_bounds, lambda _, writer, __: writer.compactor.add_bounds()),
    Step("index", is_outdated, rebuild_index),
)


def migrate_store(store: Store, config: GolemConfig) -> None:
    """Migrate every shard that no other writer holds."""
    announce = _announcer(str(store.path))
    for shard in range(store.shards):
        # Damage is raised again by whatever needs that shard.
        with suppress(ShardBusyError, DamageError):
            migrate_shard(store, shard, config, announce=announce)


def migrate_shard(
    store: Store,
    shard: int,
    config: GolemConfig,
    *,
    wait: float | None = 0,
    on_wait: Callable[[str], None] | None = None,
    announce: Callable[[], None] | None = None,
    take: Take = "free",
) -> None:
    announce = announce or _announcer(f"shard {shard} of {store.path}")
    for step in STEPS:
        if not step.is_due(store, shard):
            continue
        # A writer for each step, since a step may change what a writer reads when it opens.
        with store.writer(shard, wait=wait, on_wait=on_wait, reindex=True, take=take) as writer:
            if step.is_due(store, shard):  # unless the lock's last holder took it
                announce()
                step.run(store, writer, config)
                crash_point(f"migration.{step.name}")


def _announcer(what: str) -> Callable[[], None]:
    @cache
    def once() -> None:
        _log.warning(
            "Migrating %s from an older Golem. This happens once, keeps all scores and labels, "
            "and is safe to interrupt.",
            what,
        )

    return once
