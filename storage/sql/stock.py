"""`cold/views.sql`: the exact route to the cold tier for a stock DuckDB."""

import glob
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from storage.files.cold import part_name
from storage.files.disk import Disk
from storage.files.manifest import Part
from storage.read.duplicates import hide_duplicates
from storage.read.shard import Shard, Snapshot
from storage.sql import views
from storage.sql.definitions import Definition, Definitions
from storage.types.errors import DamageError, MissingFileError

_PREAMBLE = """-- Golem's cold tier, rewritten whenever its files change:  duckdb -init views.sql
-- It needs DuckDB 1.4 or later, and no extension.
-- If this folder is mounted or copied elsewhere:  SET VARIABLE golem_cold = '/its/path';
CREATE OR REPLACE MACRO golem_file(name) AS coalesce(getvariable('golem_cold'), {}) || '/' || name;
"""
_DIVIDER = b"\n-- The rest follows the settings of the last writer.\n"
_LISTED_FILE = re.compile(rb"golem_file\('([^']+)'\)")

Locate = Callable[[Snapshot, Part], str]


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
    names = (name.decode() for name in _LISTED_FILE.findall(text.partition(_DIVIDER)[0]))
    return [name for name in names if not (path.parent / name).exists()]


def cold_views(snapshots: Sequence[Snapshot], folder: str, locate: Locate) -> bytes:
    bodies = {
        table: views.table_view(table, views.cold_selects(table, snapshots, locate))
        for table in views.PUBLIC_COLUMNS
    }
    bodies |= views.DERIVED
    bodies["gaps"] = views.gaps_view(snapshots, views.NO_RECORDED_GAPS)
    preamble = _PREAMBLE.format(views.quote(glob.escape(folder)))
    text = "\n".join([preamble, *(Definition(*each).statement() for each in bodies.items())])
    return text.encode(errors="replace") + _DIVIDER


def _own_views(shards: Sequence[Shard]) -> bytes:
    if url := next(filter(None, (shard.elsewhere for shard in shards)), None):
        advice = f"This folder lacks some of the store's files. Use {url}/views.sql."
        return f"SELECT error({views.quote(advice)});\n".encode(errors="replace") + _DIVIDER
    snapshots = hide_duplicates([shard.snapshot() for shard in shards])
    return cold_views(snapshots, str(shards[0].cold), _locate)


def added_views(definitions: Definitions) -> bytes:
    return "\n".join(each.statement() for each in definitions.all()).encode(errors="replace")


def publish_views(
    shards: Sequence[Shard], disk: Disk, writer: int, definitions: Definitions
) -> None:
    """Bring the file up to date, without a lock that a paused writer could hold.

    Writers may overwrite each other with older text, so each checks again after writing; the
    last to write leaves it right. That check leaves out the definitions, or writers with
    different settings would undo each other for ever.
    """
    path = shards[writer].cold / "views.sql"
    added = added_views(definitions)
    written = False
    with shards[writer].publishing:
        while True:
            own = _own_views(shards)
            text = _with_checksum(own + added)
            with suppress(OSError):
                if path.read_bytes().startswith(own if written else text):
                    return
            disk.put(path, [text], tag=f".{writer:03}")
            written = True
