"""See that a journal entry is applied: by each shard's running writer, or else here."""

import time

from pipeline.core.config import GolemConfig
from pipeline.core.errors import StoreError
from pipeline.learning.journal_progress import KEY, JournalProgress
from pipeline.runtime.engine.migration import migrate_store
from pipeline.runtime.engine.shard import ShardEngine
from storage import ShardBusyError, Store

_POLL_SECONDS = 0.1


def settle(store: Store, config: GolemConfig, number: int, *, patience: float | None) -> bool:
    """Say whether every shard has applied entry `number` within `patience` seconds.

    If not, nothing is lost: the entry stays in the journal for the shard's writer.
    """
    migrate_store(store, config)
    started = time.monotonic()
    # A shard that never had a row reads the whole journal when it gets its first.
    behind = [shard for shard in range(store.shards) if store.next_seq(shard)]
    while behind := [shard for shard in behind if not _apply(store, config, shard, number)]:
        if patience is not None and time.monotonic() - started > patience:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _apply(store: Store, config: GolemConfig, shard: int, number: int) -> bool:
    if _is_applied(store, shard, number):
        return True
    try:
        engine = ShardEngine(store, shard, config, runtime=None)
    except ShardBusyError:
        return False
    with engine:
        engine.apply_entries()
    return _is_applied(store, shard, number)


def _is_applied(store: Store, shard: int, number: int) -> bool:
    progress = JournalProgress.of(store.checkpoint(shard, KEY))
    if cause := dict(progress.failures).get(number):
        raise StoreError(cause)
    return progress.applied >= number
