"""Backing a store up, restoring it and repairing it."""

import fcntl
import os
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from pipeline.core.errors import NotFoundError, StoreError
from pipeline.interfaces.verbs.access import Access
from pipeline.runtime.engine.stores import bucket_of
from pipeline.sources.node.progress import ProgressFile
from storage import Problem
from storage.backup.folder import Backup
from storage.bucket.manifests import published_layout
from storage.files.disk import Disk
from storage.repair.findings import Finding, Workshop


class Repair(msgspec.Struct, frozen=True, kw_only=True):
    findings: tuple[Finding, ...]
    set_aside: str | None  # the folder of the files that were taken out of the store
    problems: tuple[Problem, ...]  # what `verify` still finds


def backup(access: Access, folder: str | os.PathLike[str], *, check: bool = False) -> Backup:
    """Bring the backup in `folder` up to date, copying only what is new. Workers may be running.

    `check` also reads what the folder holds already, and copies again whatever is damaged.
    """
    from storage.backup.save import back_up

    store = access.store
    if not store.exists:
        raise NotFoundError(f"there is no store in {store.place} to back up")
    return back_up(store, Path(folder), partial(_own_files, store.path), check=check)


def _own_files(root: Path) -> dict[str, bytes]:
    """Read the followers' progress and the routing records with their key, which no shard holds."""
    found = {f"follow/{path.name}": path.read_bytes() for path in root.glob("follow/*.json")}
    routing = root / "runtime" / "routing.mdb"
    if routing.exists():
        lock = routing.with_suffix(".lock")
        with (lock if lock.exists() else routing).open("rb") as held:
            fcntl.flock(held, fcntl.LOCK_SH)
            found["runtime/routing.mdb"] = routing.read_bytes()
    if (key := routing.with_name("field.key")).exists():
        found["runtime/field.key"] = key.read_bytes()
    return found


def restore(access: Access, folder: str | os.PathLike[str]) -> Backup:
    """Make the store from the backup in `folder`. A store that is there is never overwritten."""
    from storage.backup.restore import restore as restore_files
    from storage.index import ShardIndex

    if (bucket := bucket_of(access.config)) and published_layout(bucket):
        raise StoreError(
            f"{bucket.url} holds a store, and a restore never overwrites one. To go on from that "
            "store, an empty data directory is enough. To go back to the backup, name a new prefix "
            "in store.bucket, or no bucket."
        )
    restored = restore_files(Path(folder), Path(access.config.store.data_dir), Disk())
    store = access.store
    for shard in range(store.shards):
        # A writer that opens writes `views.sql`, and an index that closes its postings.
        with store.writer(shard, wait=None, reindex=True), closing(ShardIndex(store, shard)):
            pass
    return restored


def repair(access: Access) -> Repair:
    """Rebuild what is damaged or lost, and say what could not be. No writer may be running."""
    from pipeline.interfaces.verbs.store import verify
    from pipeline.runtime.engine.repair import repair_store

    root = Path(access.config.store.data_dir).resolve()
    if not any((root / name).exists() for name in ("store.json", "shards")):
        raise NotFoundError(f"there is no store in {root} to repair")
    findings, aside = repair_store(access.config, _fetch_again)
    return Repair(
        findings=tuple(findings),
        set_aside=str(aside) if aside.exists() else None,
        problems=tuple(verify(access)),
    )


def _fetch_again(shop: Workshop) -> None:
    """A follower skips the blocks that it has delivered, even if their rows are now lost."""
    for chain_id, spans in shop.lost_heights.items():
        file = ProgressFile.of(shop.root, chain_id)
        try:
            progress = file.load()
        except StoreError:  # the follower will refuse it too, and say what to do
            continue
        if owed := progress.owe_again(spans):
            file.save(progress)
            count = sum(last + 1 - first for first, last in owed)
            rebuilt = (
                f"its list, so that `golem follow` fetches {count:,} of its blocks again, "
                f"from {owed[0][0]} to {owed[-1][1]}"
            )
            shop.note(file.path, "it counted lost blocks as stored", rebuilt=rebuilt)
