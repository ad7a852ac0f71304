"""A shard's next manifest while it is being worked out, and reading the rows that it lists."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from storage.files.manifest import CATALOG, HEAD, Catalog, Head, Part
from storage.files.policy import part_order
from storage.read.shard import Shard, Snapshot
from storage.repair.findings import Workshop
from storage.types.ranges import Ranges
from storage.types.schema import ROW_TABLES
from storage.types.selection import Selection


class Draft:
    def __init__(self, shop: Workshop, shard: Shard, entries: dict[bytes, bytes]) -> None:
        self.shop = shop
        self.shard = shard
        self.entries = entries
        self.head = Head(encoder_version=0)
        self.catalog = Catalog()
        self.listed = HEAD in entries and CATALOG in entries  # whether the manifest survived
        self.adopted: list[Part] = []  # found on the disk, with no list of their dead rows
        self.rows_changed = False  # so that all that follows from the rows must be derived again
        self._numbers = max(map(number_of, self.files()), default=-1) + 1

    def files(self) -> list[Path]:
        """List the shard's numbered files on the disk."""
        folders = ("warm", "keys", "state", "catalog")
        own = [path for name in folders for path in self.shard.path.glob(f"{name}/*")]
        own += self.shard.cold.rglob(f"{self.shard.number:03}-*.parquet")
        return [path for path in own if re.fullmatch(r"(\d{3}-)?\d{8,}", path.stem)]

    def new_number(self) -> int:
        self._numbers = self.head.next_file = max(self._numbers, self.head.next_file) + 1
        return self._numbers - 1

    def snapshot(self) -> Snapshot:
        self.catalog.loose.sort(key=part_order)
        return self.shard.open(self.head, self.catalog, None)

    def read(self, table: str, columns: Sequence[str], chain_id: int | None) -> Iterator[pa.Table]:
        return self.snapshot().read(table, [*columns, "seq"], Selection(chain_id=chain_id))

    def kill(self, chain_id: int | None, tables: Sequence[str], dead: Ranges) -> None:
        """Mark live rows of one chain dead. Every part must be loose."""
        for part in self.catalog.loose:
            if part.chain_id == chain_id and part.table in tables:
                part.dead |= dead & part.span
        for segment in self.head.segments:
            if tables == ROW_TABLES:
                end = segment.first_seq + segment.rows
                segment.dead |= dead & Ranges.span(segment.first_seq, end)
            elif tables[0] not in ROW_TABLES:
                segment.dead_records |= dead


def number_of(path: Path) -> int:
    return int(path.stem.rpartition("-")[2])
