"""Mend a store: its files first, then all that only the engine can derive from them."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from pipeline.core.config import GolemConfig
from pipeline.evm.facts.features import ENCODER_VERSION
from pipeline.evm.names import Names
from pipeline.learning.journal_progress import (
    JournalProgress,
    entries_applied,
    keep_places,
    kept_places,
    require_no_lost_lesson,
)
from pipeline.runtime.engine.alerts import alerted_rows, alerts_of
from pipeline.runtime.engine.relearning import relearned
from pipeline.runtime.engine.stores import bucket_of, open_store
from storage import Alert, DamageError, ShardWriter, Store
from storage.files.disk import Disk
from storage.index import ShardIndex
from storage.repair.accounts import put_back_alerts
from storage.repair.findings import Finding, Workshop
from storage.repair.journal import repair_journal
from storage.repair.store import repair_shards
from storage.sql.stock import missing_files
from storage.types.schema import FINGERPRINTS, SCORES, signal_columns

_RELEARNED = (
    "what any orphaned, pruned or replaced rows had taught{}. "
    "Stored scores stand, but later scores and alerts may differ from an unbroken run's"
)
_UNPLACED = ", and when the journal's entries from number {} on began to act"
_UNGRADED = "the severity and incident of {:,} whose rows have none; each is now a lone warning"
_ALERTS_AT_ONCE = 1000


def repair_store(
    config: GolemConfig, on_rows_mended: Callable[[Workshop], None]
) -> tuple[list[Finding], Path]:
    """Give the findings, and the folder for files that were set aside.

    `on_rows_mended` comes before the slow work, since a second repair would not see the same loss.
    """
    shop = Workshop(Path(config.store.data_dir).resolve(), Disk())
    repair_shards(shop, ENCODER_VERSION, config.store.spread, {}, bucket_of(config))
    on_rows_mended(shop)
    store = open_store(config)
    applied = [entries_applied(store, shard) for shard in range(store.shards)]
    spare = shared.spare_copies() if (shared := store.shared_journal) else {}
    repair_journal(shop, max(applied), spare)
    store = open_store(config)
    for error in shared.mend() if (shared := store.shared_journal) else ():
        shop.note(Path(error.name), error.problem, rebuilt="the bucket's object, from this copy")
    problems = {found.path: found.problem for found in store.verify()}
    doubts = {
        shard.number: problem
        for shard in store.open_shards()
        for path in (shard.hot_path, shard.run_path(0).with_name("*.keys"))
        if (problem := problems.get(str(path)))
    }
    if doubts:
        repair_shards(shop, ENCODER_VERSION, config.store.spread, doubts, bucket_of(config))
    own = [shard.number for shard in store.open_shards() if not shard.followed]
    if len(own) == store.shards:
        _set_views_aside(shop, store)
    for shard in own:
        _mend_derived(shop, store, shard, config)
    return shop.findings, shop.aside


def _set_views_aside(shop: Workshop, store: Store) -> None:
    """The next writer to open writes them again."""
    path = shop.root / "cold" / "views.sql"
    try:
        missing_files(path)
    except DamageError as error:
        if any(shard.head().next_frame for shard in store.open_shards()):
            shop.set_aside(path)
            shop.note(path, error.problem, rebuilt="the views for stock DuckDB")


def _mend_checkpoint(
    shop: Workshop, store: Store, writer: ShardWriter, config: GolemConfig
) -> None:
    shard, folder = writer.shard, store.shard_path(writer.shard) / "state"
    try:
        places = JournalProgress.of(writer.checkpoint()).places
    except DamageError:
        places, unfit = kept_places(store, shard), "it has no checkpoint"
    else:
        keep_places(store, shard, places)  # a mended journal lacks them
        try:
            require_no_lost_lesson(store, shard)
            return
        except DamageError as error:
            unfit = error.problem
    for path in list(folder.glob("*.state")):
        shop.set_aside(path, copy=True)
    checkpoint = relearned(store, shard, config, places)
    keep_places(store, shard, JournalProgress.of(checkpoint).places)
    writer.commit_state(checkpoint=checkpoint)
    placed = places[-1][0] if places else 0
    lost = _RELEARNED.format(_UNPLACED.format(placed + 1) if store.journal.last() > placed else "")
    rebuilt = "the learned state, by learning the rows and the journal again"
    shop.note(folder, unfit, rebuilt=rebuilt, lost=lost)


def _mend_derived(shop: Workshop, store: Store, shard: int, config: GolemConfig) -> None:
    folder = store.shard_path(shard)
    with store.writer(shard, reindex=True) as writer:
        _mend_checkpoint(shop, store, writer, config)
        files = store.open_shards()[shard]
        if shop.findings and files.snapshot().catalog.spans_from is None:
            writer.compactor.rebuild_keys()
        if lacking := list(_lacking_alerts(store, shard, config)):
            added = put_back_alerts(files, lacking)
            rebuilt = f"{added:,} alerts of triage, from their rows; none is sent again"
            old = sum(alert.incident is None for alert in lacking)
            lost = _UNGRADED.format(old) if old else None
            shop.note(files.hot_path, "it had lost alerts", rebuilt=rebuilt, lost=lost)
        with closing(ShardIndex(store, shard)) as index:
            problems = index.verify()
            for path in list((folder / "index").rglob("*")) if problems else ():
                if path.is_file():
                    shop.set_aside(path)
            if problems:
                index.rebuild()
            for each in problems:
                shop.note(each.path, each.problem, rebuilt="the look-alike index")


def _lacking_alerts(store: Store, shard: int, config: GolemConfig) -> Iterator[Alert]:
    held = {(alert.chain_id, alert.hash) for alert in store.alerts() if alert.monitor is None}
    seqs = [
        row["seq"]
        for rows in store.scan(shard, ["chain_id", "hash", "alert"])
        for row in rows.filter(rows["alert"]).to_pylist()
        if (row["chain_id"], row["hash"]) not in held
    ]
    for start in range(0, len(seqs), _ALERTS_AT_ONCE):
        batch = store.fetch_rows(shard, seqs[start : start + _ALERTS_AT_ONCE])
        rows = batch.transactions
        scores = rows.select([*SCORES.names, *signal_columns(rows.schema.names)])
        fresh, fingerprints = np.ones(len(rows), np.bool_), rows.select(FINGERPRINTS.names)
        told = alerted_rows(batch, fresh, fingerprints, scores, Names(config, store))
        yield from alerts_of((row | {"severity": row["severity"] or "warning"} for row in told), ())
