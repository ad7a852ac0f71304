"""`cold/views.sql`: the exact route to the cold tier for a stock DuckDB."""

import glob
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from storage.files.cold import part_name
from storage.files.disk import Disk
from storage.files.manifest import Part
from storage.read.duplicates import hide_duplicates
from storage.read.shard import Shard, Snapshot
from storage.sql import views
from storage.types.errors import DamageError, MissingFileError

_PREAMBLE = """-- Golem's cold tier, rewritten whenever its files change:  duckdb -init views.sql
-- If this folder is mounted or copied elsewhere:  SET VARIABLE golem_cold = '/its/path';
CREATE OR REPLACE MACRO golem_file(name) AS coalesce(getvariable('golem_cold'), {}) || '/' || name;
"""
_LISTED_FILE = re.compile(rb"golem_file\('([^']+)'\)")


def _locate(snapshot: Snapshot, part: Part) -> str:
    name = part_name(snapshot.shard.number, part.table, part.chain_id, part.number)
    return f"golem_file('{name}')"


def _with_checksum(text: bytes) -> bytes:
    return text + b"-- crc32 %08x\n" % crc32(text)


def missing_files(path: Path) -> list[str]:
    """List what a `views.sql` names in vain; raise if it is damaged itself."""
    try:
        text = path.read_bytes()
    except FileNotFoundError:
        raise MissingFileError(path) from None
    if text != _with_checksum(text[: -len(_with_checksum(b""))]):
        raise DamageError(path, "it fails its checksum")
    names = (name.decode() for name in _LISTED_FILE.findall(text))
    return [name for name in names if not (path.parent / name).exists()]


def views_text(snapshots: Sequence[Snapshot]) -> bytes:
    bodies = {
        table: views.table_view(table, views.cold_selects(table, snapshots, _locate))
        for table in views.PUBLIC_COLUMNS
    }
    bodies |= views.DERIVED
    bodies["gaps"] = views.gaps_view(snapshots, views.NO_RECORDED_GAPS)
    preamble = _PREAMBLE.format(views.quote(glob.escape(str(snapshots[0].shard.cold))))
    text = "\n".join([preamble, *(views.create_view(*each) for each in bodies.items())])
    return _with_checksum(text.encode(errors="replace"))


def publish_views(shards: Sequence[Shard], disk: Disk, writer: int) -> None:
    """Bring the file up to date, without a lock that a paused writer could hold.

    Writers may overwrite each other with older text, so each checks again after writing; the
    last to write leaves it right.
    """
    path = shards[writer].cold / "views.sql"
    with shards[writer].publishing:
        while True:
            text = views_text(hide_duplicates([shard.snapshot() for shard in shards]))
            with suppress(OSError):
                if path.read_bytes() == text:
                    return
            disk.put(path, [text], tag=f".{writer:03}")
