"""See that a journal entry is applied: by each shard's running writer, or else here."""

import logging
import time

from pipeline.core.config import GolemConfig
from pipeline.core.errors import StoreError
from pipeline.learning.journal_progress import KEY, JournalProgress
from pipeline.runtime.engine.migration import migrate_store
from pipeline.runtime.engine.shard import ShardEngine
from storage import DamageError, ShardBusyError, Store
from storage.bucket.receipts import read_receipt
from storage.types.entries import CompactEntry, PruneEntry
from storage.types.errors import BucketError, FencedError

_POLL_SECONDS = 0.1

_log = logging.getLogger(__name__)


def settle(store: Store, config: GolemConfig, number: int, *, patience: float | None) -> bool:
    """Say whether every shard has applied entry `number` within `patience` seconds.

    If not, nothing is lost: the entry stays in the journal for the shard's writer.
    """
    migrate_store(store, config)
    started = time.monotonic()
    behind = list(range(store.shards))
    while behind := [shard for shard in behind if not _apply(store, config, shard, number)]:
        if patience is not None and time.monotonic() - started > patience:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _apply(store: Store, config: GolemConfig, shard: int, number: int) -> bool:
    """Say whether there is nothing more to wait for."""
    is_tidying = bool(store.journal.read(CompactEntry, PruneEntry, after=number - 1))
    # A label is not worth fetching another host's shard for: its next owner takes the entry up.
    if not is_tidying and _is_elsewhere(store, shard):
        return True
    try:
        # A shard that never had a row reads the whole journal when it gets its first.
        if not store.next_seq(shard) or _is_applied(store, shard, number):
            return True
        with ShardEngine(
            store, shard, config, None, take="silent" if is_tidying else "free"
        ) as engine:
            engine.apply_entries()
    except ShardBusyError:
        return False
    except (DamageError, BucketError, FencedError) as error:
        if is_tidying:
            raise
        when = "once repaired" if isinstance(error, DamageError) else "later"
        _log.warning("The entry is kept, and shard %d takes it %s: %s", shard, when, error)
        return True
    return _is_applied(store, shard, number)


def _is_elsewhere(store: Store, shard: int) -> bool:
    return bool(store.bucket) and read_receipt(store.shard_path(shard)).state == "lost"


def _is_applied(store: Store, shard: int, number: int) -> bool:
    progress = JournalProgress.of(store.checkpoint(shard, KEY))
    if cause := dict(progress.failures).get(number):
        raise StoreError(cause)
    return progress.applied >= number
