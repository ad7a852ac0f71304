"""Pages of the catalog: immutable files, each listing older Parquet files of one table and chain.

The catalog names a page with the bounds of all that it lists, so a reader decodes only the pages
that can matter. A change to a listed part unfolds its page into the catalog, and upkeep folds
the parts again. The list is the file's tail; its body is a copy of the parts' best transactions.
"""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from storage.files.checked import CheckedFile, write_checked
from storage.files.disk import Chunk, Disk
from storage.files.manifest import Copy, Page, Part, decode, encode
from storage.types.ranges import Ranges
from storage.types.schema import signal_columns


def write_page(
    disk: Disk, path: Path, number: int, parts: Sequence[Part], best: tuple[Chunk, Copy] | None
) -> Page:
    listed = encode(parts)
    timed = [part.oldest or 0 for part in parts if part.newest >= 0]
    return Page(
        number=number,
        table=parts[0].table,
        chain_id=parts[0].chain_id,
        checksum=write_checked(disk, path, [best[0]] if best else [], lambda: listed),
        rows=sum(part.rows for part in parts),
        seqs=(min(part.seqs[0] for part in parts), max(part.seqs[1] for part in parts)),
        blocks=(min(part.blocks[0] for part in parts), max(part.blocks[1] for part in parts)),
        oldest=min(timed, default=-1),
        newest=max(part.newest for part in parts),
        top_score=max(part.top_score for part in parts),
        signals=signal_columns(name for part in parts for name in part.signals),
        copies=(best[1],) if best else (),
        dead=reduce(Ranges.__or__, (part.dead for part in parts)),
        files=len(parts),
        file_bytes=sum(part.checksum.size for part in parts),
    )


class PageFile(CheckedFile):
    _parts: list[Part] | None = None

    def parts(self) -> list[Part]:
        if self._parts is None:
            self._parts = decode(self.own_tail, list[Part])
        return self._parts
