"""The right to change a shard: its lock, its commit point, and the removal of unlisted files."""

import fcntl
import itertools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from storage.files.checked import CheckedFile
from storage.files.disk import UNFINISHED, Disk, writing
from storage.files.hot import Changes, Entries
from storage.files.manifest import CATALOG, Catalog, load_catalog, load_head, save
from storage.files.policy import part_order
from storage.files.warm import WarmFile
from storage.read.duplicates import NO_SUPERSESSIONS, update_supersessions
from storage.read.shard import Shard, Snapshot
from storage.sql.definitions import Definitions
from storage.sql.stock import publish_views
from storage.types.errors import DamageError, DiskError, FencedError, ShardBusyError, StorageError
from storage.types.ranges import Ranges
from storage.types.schema import ROW_TABLES, numbers

_LOCK_POLL_SECONDS = 0.05


class Edit:
    """A change to the manifest in the making. The catalog is saved only if it changes."""

    def __init__(self, shard: Shard, entries: Entries) -> None:
        self.shard = shard.number
        self._files = shard
        self.unfolded: list[Path] = []
        self.entries = entries
        self.head = load_head(entries)

    @cached_property
    def catalog(self) -> Catalog:
        return load_catalog(self.entries)

    @property
    def touches_catalog(self) -> bool:
        """Whether the finished edit changed the catalog."""
        return CATALOG in self.entries.changes

    def unfold(self, chain_id: int | None, tables: Sequence[str], seqs: Ranges) -> None:
        """Make the parts that may hold these rows loose, so that they can be changed."""
        for page in list(self.catalog.pages):
            if page.chain_id == chain_id and page.table in tables and seqs & page.span:
                file = self._files.page_file(page)
                self.catalog.loose += file.parts()
                self.catalog.pages.remove(page)
                self.unfolded.append(file.path)

    def save(self) -> None:
        if catalog := vars(self).get("catalog"):
            catalog.loose.sort(key=part_order)
        save(self.entries, self.head, catalog)

    def mark_rows_dead(self, rows: pa.Table) -> None:
        """Mark transactions dead with their children, given their `chain_id` and `seq`."""
        chains, seqs = numbers(rows["chain_id"]), numbers(rows["seq"])
        for chain_id in set(chains.tolist()):
            self.mark_dead(chain_id, Ranges.of(seqs[chains == chain_id]), ROW_TABLES)

    def mark_dead(self, chain_id: int, dead: Ranges, tables: tuple[str, ...]) -> None:
        if not dead:
            return
        self.unfold(chain_id, tables, dead)
        for part in self.catalog.loose:
            if part.chain_id == chain_id and part.table in tables:
                part.dead |= dead & part.span
        if tables == ROW_TABLES:
            self.head.chains[chain_id].transactions -= len(dead)
            update_supersessions(self.catalog, self.shard, NO_SUPERSESSIONS, dead)
            for segment in self.head.segments:
                segment.dead |= dead & Ranges.span(
                    segment.first_seq, segment.first_seq + segment.rows
                )
        else:
            if "blocks" in tables:
                self.head.chains[chain_id].blocks -= len(dead)
            for segment in self.head.segments:
                segment.dead_records |= dead


class Replica(Protocol):
    """What keeps a copy of the shard elsewhere, where another host may take it over."""

    fenced: FencedError | None

    def start(self) -> None: ...

    def flush(self) -> None: ...

    def send_ahead(self, files: Iterable[CheckedFile]) -> None: ...

    def make_room(self) -> None: ...

    def close(self) -> None: ...


class ManifestWriter:
    """Holds a shard's file lock from creation until `close`."""

    def __init__(
        self,
        everyone: Sequence[Shard],
        number: int,
        disk: Disk,
        wait: float | None,
        on_wait: Callable[[str], None] | None,
        definitions: Definitions,
    ) -> None:
        self.everyone = everyone
        self.definitions = definitions
        self.shard = shard = everyone[number]
        self.disk = disk
        self.mutex = threading.RLock()
        # Each hears every commit's changes in order, before any file that it replaced is deleted.
        self.listeners: list[Callable[[Changes], None]] = []
        self.replica: Replica | None = None
        self._lock: int | None = take_lock(shard.path / "writer.lock", wait, on_wait)
        self._numbers = itertools.count()

    @property
    def closed(self) -> bool:
        return self._lock is None

    @property
    def fenced(self) -> FencedError | None:
        return self.replica.fenced if self.replica else None

    def require_open(self) -> None:
        if self.closed:
            raise StorageError(f"The writer of {self.shard.path} is closed; open a new one.")
        if self.fenced:
            raise FencedError(*self.fenced.args)

    def new_number(self) -> int:
        return next(self._numbers)

    @contextmanager
    def edit(self) -> Iterator[Edit]:
        """Change the manifest and the other hot entries together, or not at all."""
        with self.mutex:
            self.require_open()
            with self.shard.hot.write() as entries:
                edit = Edit(self.shard, entries)
                yield edit
                edit.head.next_file = self.new_number()
                edit.save()
            for listener in self.listeners:
                listener(entries.changes)
            for path in edit.unfolded:
                self.disk.remove(path)

    def publish(self) -> None:
        try:
            publish_views(self.everyone, self.disk, self.shard.number, self.definitions)
        except DamageError as error:
            # Another shard's damage must not stop this one. Its repair writes the views again.
            if error.path.is_relative_to(self.shard.path):
                raise

    def recover(self) -> None:
        """Check the warm log, cut it back to its committed end, and clear up after a crash."""
        self.shard.hot.clear_dead_readers()
        self.shard.release()
        snapshot = self.shard.snapshot()
        self._numbers = itertools.count(snapshot.head.next_file)
        for segment in snapshot.head.segments:
            snapshot.check_frames(segment)
            path = self.shard.segment_path(segment.number)
            with writing(path):
                if path.stat().st_size > segment.end:
                    self.disk.write(path, segment.end, [])
        # A full disk must not stop the sweep that makes room, nor a prune after it.
        with suppress(DiskError):
            self.publish()
        self._sweep(snapshot)

    def _sweep(self, snapshot: Snapshot) -> None:
        """Delete this shard's files that the manifest does not list."""
        shard = self.shard
        if not snapshot.whole:
            return
        files: list[CheckedFile | WarmFile] = [*snapshot.named_files(), *snapshot.warm.values()]
        listed = {file.path for file in files} | set(map(shard.part_path, snapshot.parts()))
        folders = ("warm", "keys", "state", "catalog")
        own = [path for name in folders for path in shard.path.glob(f"{name}/*")]
        own += shard.cold.rglob(f"{shard.number:03}-{'[0-9]' * 8}*.parquet*")
        if not listed <= set(own):
            return  # an unlisted file may be all that is left of a missing one's rows
        for path in own:
            ours = path.suffix in (".log", ".keys", ".state", ".page", ".parquet", UNFINISHED)
            if ours and path not in listed:
                self.disk.remove(path)

    def close(self) -> None:
        try:
            if self.replica and not self.closed:
                self.replica.close()
        finally:
            self._unlock()

    def _unlock(self) -> None:
        with self.mutex:
            if self._lock is not None:
                # Closing alone would leave it locked while a forked child shares the descriptor.
                fcntl.flock(self._lock, fcntl.LOCK_UN)
                os.close(self._lock)
                self._lock = None
                self.shard.release()


def take_lock(path: Path, wait: float | None, on_wait: Callable[[str], None] | None) -> int:
    with writing(path):
        lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    started = time.monotonic()
    try:
        for attempt in itertools.count():
            with writing(path), suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            holder = os.pread(lock, 200, 0).decode(errors="replace").strip() or "another process"
            busy = f"The shard {path.parent} is being written by {holder}"
            if wait is not None and time.monotonic() - started >= wait:
                raise ShardBusyError(f"{busy}. Stop it or let it finish; a shard has one writer.")
            if on_wait and not attempt:
                until = "for it to finish" if wait is None else f"up to {wait:g} s"
                on_wait(f"{busy}; waiting {until}.")
            time.sleep(_LOCK_POLL_SECONDS)
    except BaseException:
        os.close(lock)
        raise
    with suppress(OSError):  # the name is a courtesy, which a full disk may refuse
        os.ftruncate(lock, 0)
        os.pwrite(lock, f"process {os.getpid()} on {socket.gethostname()}\n".encode(), 0)
    return lock
