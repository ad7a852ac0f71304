"""A data directory: all its shards, read without any lock."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from storage.files.alerts import read_alerts
from storage.files.disk import Disk
from storage.files.folds import AddressNames, Cases
from storage.files.heights import heights_between
from storage.files.hot import Hot
from storage.files.journal import Journal
from storage.files.manifest import Catalog, Head
from storage.files.monitors import read_monitor_state
from storage.files.queues import read_deliveries
from storage.files.terms import address_keys
from storage.files.tokens import get_token, read_tokens
from storage.read import finding, touching
from storage.read.duplicates import hide_duplicates
from storage.read.layout import (
    AWAY,
    JOURNAL_FILE,
    StoreLayout,
    create_store,
    layout_stamp,
    needs_bucket,
    read_layout,
    requested_layout,
)
from storage.read.recovery import Recovery
from storage.read.shard import Shard, Snapshot, shard_folder
from storage.types.batch import Batch, Indices
from storage.types.destinations import Destination
from storage.types.errors import BucketError, DamageError, IncompatibleStoreError
from storage.types.schema import schema_of
from storage.types.selection import LARGEST, Selection
from storage.types.values import Alert, Gap, Token


def own_shards(root: Path, layout: StoreLayout) -> list[Shard]:
    if (root / AWAY).exists():
        raise needs_bucket(root)
    return [Shard(root, number) for number in range(layout.shards)]


class StoreReader:
    """A missing store reads as empty. It is made by `create`, a writer or the first entry.

    `shards` and `spread` left as None mean "as recorded", and 1 for a new store.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        encoder_version: int,
        shards: int | None = None,
        spread: int | None = None,
        create: bool = False,
        disk: Disk | None = None,
        shards_in: Callable[[Path, StoreLayout], list[Shard]] = own_shards,
    ) -> None:
        self.shards_in = shards_in
        self.path = Path(path).resolve()
        self.encoder_version = encoder_version
        self.disk = disk or Disk()
        self._wanted = shards, spread
        self._layout: StoreLayout | None = None
        self._stamp: object = None
        self._shards: list[Shard] = []
        self._journal_file: Hot | None = None
        if self._open(create) is None:
            requested_layout(shards, spread)

    def _open(self, create: bool = False) -> StoreLayout | None:
        """Open the store anew if it has appeared or been replaced, or after a fork."""
        stamp = os.getpid(), layout_stamp(self.path)
        if self._layout and stamp == self._stamp:
            return self._layout
        layout = read_layout(self.path)
        if layout is None and create:
            create_store(
                self.path, self.disk, requested_layout(*self._wanted), self.encoder_version
            )
            return self._open()
        if layout:
            self._require_layout(layout)
            shards = self.shards_in(self.path, layout)
            stored = 0
            for shard in shards:
                with suppress(DamageError, BucketError):  # raised again by whatever needs it
                    stored = max(stored, shard.head().encoder_version)
            if stored > self.encoder_version:
                raise IncompatibleStoreError(
                    f"{self.path} was written by encoder {stored}, and this Golem has encoder "
                    f"{self.encoder_version}. Nothing was changed. Upgrade Golem to open it."
                )
            self._shards = shards
        self._journal_file, self._layout, self._stamp = None, layout, stamp
        self._address_names = AddressNames()
        self._cases = Cases()
        return layout

    def _require_layout(self, layout: StoreLayout) -> None:
        for name, wanted in zip(("shards", "spread"), self._wanted, strict=True):
            if wanted is not None and wanted != (recorded := getattr(layout, name)):
                raise IncompatibleStoreError(
                    f"{self.path} was made with {name} = {recorded}, not {wanted}. Nothing was "
                    f"changed. Set {name} to {recorded}, or ingest into an empty directory."
                )

    def encoder_of(self, shard: int) -> int:
        """Give the version of the encoder that made a shard's fingerprints."""
        return self._shards[shard].head().encoder_version if self.exists else self.encoder_version

    @property
    def format_version(self) -> int:
        return (self._open() or requested_layout(*self._wanted)).format_version

    @property
    def exists(self) -> bool:
        return self._open() is not None

    @property
    def id(self) -> str | None:
        """A UUID given to the store when it was made."""
        return layout.id if (layout := self._open()) else None

    @property
    def shards(self) -> int:
        return (self._open() or requested_layout(*self._wanted)).shards

    @property
    def spread(self) -> int:
        return (self._open() or requested_layout(*self._wanted)).spread

    @property
    def journal(self) -> Journal:
        return Journal(self._open_journal)

    def _open_journal(self, create: bool) -> Hot | None:
        if not self._open(create):
            return None
        hot = self._journal_file = self._journal_file or Hot(self.path / JOURNAL_FILE)
        return hot

    def shard_path(self, shard: int) -> Path:
        return shard_folder(self.path, shard)

    def shard_of(self, chain_ids: ArrayLike, heights: ArrayLike) -> Indices:
        """Give each block's shard: its chain's first, plus its height modulo `spread`."""
        return shard_of(chain_ids, heights, shards=self.shards, spread=self.spread)

    def shards_of(self, chain_id: int) -> list[int]:
        return sorted(self.shard_of(chain_id, np.arange(self.spread)).tolist())

    def open_shards(self) -> list[Shard]:
        """For use within the package."""
        return self._shards if self._open() else []

    def snapshots(self) -> list[Snapshot]:
        """For use within the package: every shard as it stands, each transaction once."""
        return hide_duplicates([shard.snapshot() for shard in self.open_shards()])

    def _snapshot(self, shard: int, *, hidden: bool = False) -> Snapshot | None:
        if not self.exists:
            return None
        if hidden:
            return self._shards[shard].snapshot()
        if self.spread == 1:
            snapshot = self._shards[shard].snapshot()
            if not snapshot.catalog.supersessions:
                return snapshot
        return self.snapshots()[shard]

    def find(
        self,
        hashes: Iterable[str],
        *,
        chain_id: int | None = None,
        columns: Sequence[str] | None = None,
    ) -> Batch:
        """Give the stored rows with these hashes, in the order asked, and no records.

        Rows are whole and have their logs and calls, unless `columns` picks some; `shard` and
        `seq` are always there.
        """
        wanted = [hashes] if isinstance(hashes, str) else list(hashes)
        try:
            return finding.find(self.snapshots(), wanted, chain_id, columns)
        except DamageError:
            # One shard's damage need not matter, if the others hold all that is asked for.
            sound = hide_duplicates([_unless_damaged(s, wanted) for s in self.open_shards()])
            found = finding.find(sound, wanted, chain_id, ["hash"]).transactions["hash"]
            if {text.strip().lower() for text in wanted} - set(found.to_pylist()):
                raise
            return finding.find(sound, wanted, chain_id, columns)

    def touching(
        self,
        addresses: Iterable[str],
        *,
        chain_id: int | None = None,
        blocks: tuple[int, int] | None = None,
        times: tuple[int, int] | None = None,
        newest_first: bool = False,
        limit: int | None = None,
        columns: Sequence[str] | None = None,
    ) -> Batch:
        """Give the rows that touch any of the addresses, shaped as by `find`.

        A row touches its sender, callee and created contract, its logs' emitters and topics'
        last 20 bytes, and the parties of its calls. Rows come chain by chain, each in the order of
        height and position. `blocks` and `times`, in seconds, include both ends.
        """
        if limit is not None and limit < 1:
            raise ValueError(f"limit must be at least 1, not {limit}")
        keys = address_keys([addresses] if isinstance(addresses, str) else addresses)
        selection = Selection(chain_id=chain_id, blocks=blocks, times=times)
        return touching.touching(
            self.snapshots(), keys, columns, selection, newest_first=newest_first, limit=limit
        )

    def best(
        self,
        count: int,
        columns: Sequence[str] | None = None,
        *,
        chain_id: int | None = None,
        since: Mapping[int, int] | None = None,
        from_seq: Mapping[int, int] | None = None,
        to_seq: Mapping[int, int] | None = None,
        sieves: Sequence[finding.Sieve] = (finding.Sieve(),),
    ) -> pa.Table:
        """Give the highest-scoring rows, best first, with `score`, `shard` and `seq`.

        `since` is the earliest chain time by chain; the bounds on `seq` are by shard. A row
        must pass one of the `sieves`, and no second; it has the score that this gives it.
        """
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        bounds = {"since": since or {}, "from_seq": from_seq or {}}
        snapshots = self.snapshots()
        return finding.best(
            snapshots, count, columns, chain_id=chain_id, to_seq=to_seq, sieves=sieves, **bounds
        )

    def fetch(self, shard: int, seqs: ArrayLike, columns: Sequence[str]) -> pa.Table:
        """Give columns of the live rows among `seqs`, with `seq`, in its order."""
        if snapshot := self._snapshot(shard):
            return snapshot.fetch(np.asarray(seqs, np.int64), columns)
        return schema_of("transactions", [*columns, "seq"]).empty_table()

    def fetch_rows(self, shard: int, seqs: ArrayLike) -> Batch:
        """Like `fetch`, but whole rows with their logs and calls."""
        snapshot = self._snapshot(shard)
        return snapshot.fetch_rows(np.asarray(seqs, np.int64)) if snapshot else self.find([])

    def scan(
        self,
        shard: int,
        columns: Sequence[str],
        *,
        from_seq: int = 0,
        to_seq: int | None = None,
        chain_id: int | None = None,
        blocks: tuple[int, int] | None = None,
        hidden: bool = False,
    ) -> Iterator[pa.Table]:
        """Yield live rows with `seq`, in its order within each chain.

        `blocks` includes both ends. `hidden` adds the earlier rows of transactions mined again.
        """
        snapshot = self._snapshot(shard, hidden=hidden)
        stop = LARGEST if to_seq is None else to_seq
        selection = Selection(chain_id=chain_id, from_seq=from_seq, to_seq=stop, blocks=blocks)
        return snapshot.read("transactions", [*columns, "seq"], selection) if snapshot else iter(())

    def next_seq(self, shard: int) -> int:
        return self._shards[shard].head().next_seq if self.exists else 0

    def offsets(self, shard: int) -> dict[str, int]:
        return self._shards[shard].head().offsets if self.exists else {}

    def checkpoint(self, shard: int, prefix: str = "") -> dict[str, bytes]:
        snapshot = self._snapshot(shard, hidden=True)
        return snapshot.checkpoint(prefix) if snapshot else {}

    def recovery(self, shard: int) -> Recovery | None:
        snapshot = self._snapshot(shard, hidden=True)
        return Recovery(snapshot) if snapshot else None

    def span(self, chain_id: int) -> tuple[int, int] | None:
        """Give the lowest and the highest height of a chain's whole blocks and transactions."""
        heights = [
            extreme
            for snapshot in self.snapshots()
            for table in ("blocks", "transactions")
            for rows in snapshot.read(table, ["block_number"], Selection(chain_id=chain_id))
            for extreme in pc.min_max(rows["block_number"]).as_py().values()
        ]
        return (min(heights), max(heights)) if heights else None

    def address_names(self) -> Mapping[tuple[int | None, str], str]:
        """Give the names that users gave, by chain (None is every chain) and address."""
        if not self.exists:
            return {}
        if self._address_names.read_through != self.journal.last():
            # A new fold, since other threads may be reading the old one.
            self._address_names = self.journal.fold(AddressNames())
        return self._address_names.in_force

    def cases(self) -> Cases:
        if self._cases.read_through != self.journal.last():
            self._cases = self.journal.fold(Cases())
        return self._cases

    def block_hashes(self, chain_id: int, first: int, last: int) -> dict[int, str]:
        """Give the hashes of the whole canonical blocks from `first` to `last`, by height."""
        found = {}
        for shard in self.open_shards():
            with shard.hot.read() as entries:
                for number, height in heights_between(entries, chain_id, first, last):
                    if height.block_hash:
                        found[number] = height.block_hash
        return dict(sorted(found.items()))

    def tokens(self, chain_id: int, addresses: Iterable[str] | None = None) -> dict[str, Token]:
        """Give a chain's known tokens, or those among `addresses`, by address."""
        wanted = None if addresses is None else [address.lower() for address in addresses]
        found: dict[str, Token] = {}
        for shard in self.open_shards():
            if self.shards > 1 and shard.number not in self.shards_of(chain_id):
                continue
            with shard.hot.read() as entries:
                if wanted is None:
                    held = read_tokens(entries, chain_id)
                else:
                    held = filter(None, (get_token(entries, chain_id, each) for each in wanted))
                found |= {token.address: token for _, token in held}
        return found

    def record_gap(self, gap: Gap) -> None:
        """Say why heights are missing. `gaps` shows the cause for as long as they are."""
        self.journal.record_gap(gap)

    def alerts(self) -> list[Alert]:
        """List all alerts in chain time, withdrawn ones too."""
        alerts: dict[str, Alert] = {}
        for shard in self.open_shards():
            with shard.hot.read() as entries:
                for alert in read_alerts(entries):
                    if alert.id not in alerts or alerts[alert.id].withdrawn:
                        alerts[alert.id] = alert
        return sorted(alerts.values(), key=lambda a: (a.timestamp or 0, a.block_number or 0, a.id))

    def destinations(self) -> list[dict[str, Destination]]:
        """Give each shard's account of the destinations of its alerts."""
        return [shard.head().destinations or {} for shard in self.open_shards()]

    def deliveries(self, alert_ids: Sequence[str]) -> dict[str, dict[str, str]]:
        """Say for each alert how far it has got with each destination that it was queued for."""
        found: dict[str, dict[str, str]] = {alert_id: {} for alert_id in alert_ids}
        for shard in self.open_shards():
            with shard.hot.read() as entries:
                for alert_id, name, state in read_deliveries(entries, alert_ids):
                    if found[alert_id].get(name) not in ("waiting", "failed"):
                        found[alert_id][name] = state
        return found

    def monitor_state(self, shard: int, prefix: bytes) -> dict[bytes, bytes]:
        """Give what monitors have committed in a shard, under the keys that start so."""
        if not self.exists:
            return {}
        with self._shards[shard].hot.read() as entries:
            return read_monitor_state(entries, prefix)

    def labels(self) -> list[dict[str, Any]]:
        return self.journal.labels()


def _unless_damaged(shard: Shard, hashes: Sequence[str]) -> Snapshot:
    """Give a shard's snapshot, or an empty one if the hashes cannot be looked up in it."""
    try:
        finding.find([snapshot := shard.snapshot()], hashes, None, None)
    except DamageError:
        return shard.open(Head(encoder_version=0), Catalog(), None)
    return snapshot


def shard_of(chain_ids: ArrayLike, heights: ArrayLike, *, shards: int, spread: int) -> Indices:
    """Deal blocks to shards. The rule is part of the stored format.

    Chain ids are hashed, because the well-known ones agree modulo small numbers.
    """
    chains = np.atleast_1d(np.asarray(chain_ids, np.int64)).astype(np.uint64)
    mixed = (chains * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    first = ((mixed * np.uint64(shards)) >> np.uint64(32)).astype(np.int64)
    return (first + np.asarray(heights, np.int64) % spread) % shards
