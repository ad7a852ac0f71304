"""`cold/views.sql`: the exact route to the cold tier for a stock DuckDB."""

import glob
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from storage.disk import Disk
from storage.manifest import Head, Part
from storage.shard import Shard, Snapshot
from storage.sql import views
from storage.twins import hide_twins

_PREAMBLE = """-- Views over Golem's cold tier, written by Golem whenever its files change.
-- Use them with:  duckdb -init views.sql   If a file is gone, read this one again.
"""


def pruned_floors(heads: Iterable[Head]) -> dict[int, int]:
    floors: dict[int, int] = {}
    for head in heads:
        for chain_id, chain in head.chains.items():
            if chain.pruned_below:
                floors[chain_id] = max(floors.get(chain_id, 0), chain.pruned_below)
    return floors


def _locator(shard: Shard) -> Callable[[Part], str]:
    return lambda part: glob.escape(str(shard.part_path(part)))


def views_text(snapshots: Sequence[Snapshot]) -> bytes:
    shards = [(each.catalog.parts, each.hidden, _locator(each.shard)) for each in snapshots]
    bodies = {
        table: views.table_view(table, views.cold_selects(table, shards))
        for table in views.PUBLIC_COLUMNS
    }
    bodies["token_transfers"] = views.TOKEN_TRANSFERS
    bodies["protocol_blocks"] = views.PROTOCOL_BLOCKS
    floors = pruned_floors(snapshot.head for snapshot in snapshots)
    bodies["gaps"] = views.gaps_view(floors, views.NO_RECORDED_GAPS)
    text = "\n".join([_PREAMBLE, *(views.create_view(*each) for each in bodies.items())])
    return text.encode(errors="surrogateescape")


def current_views(shards: Sequence[Shard]) -> bytes:
    return views_text(hide_twins([shard.snapshot() for shard in shards]))


def publish_views(shards: Sequence[Shard], disk: Disk, writer: int) -> None:
    """Bring the file up to date, without a lock that a paused writer could hold.

    Writers may overwrite each other with older text, so each checks again after writing; the
    last to write leaves it right.
    """
    path = shards[writer].cold / "views.sql"
    with shards[writer].publishing:
        while True:
            text = current_views(shards)
            with suppress(OSError):
                if path.read_bytes() == text:
                    return
            disk.put(path, [text], tag=f".{writer:03}")
