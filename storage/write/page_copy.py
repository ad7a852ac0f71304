"""A page's copy of its files' best transactions, which spares a ranking the files themselves."""

import math
from collections.abc import Iterator, Sequence

import pyarrow as pa

from storage.files.copies import LEFT_OUT, copy_of_copies
from storage.files.disk import Chunk
from storage.files.manifest import Copy, Page, Part
from storage.read.shard import Snapshot
from storage.types.errors import DamageError
from storage.types.schema import conform, from_ipc, schema_of
from storage.types.selection import EVERYTHING


def page_copy(
    snapshot: Snapshot, parts: Sequence[Part], earlier: Sequence[Page]
) -> tuple[Chunk, Copy] | None:
    """Any of the `earlier` pages that lists only these parts stands in for its own."""
    if parts[0].table != "transactions":
        return None
    try:
        return copy_of_copies(_sources(snapshot, parts, earlier))
    except DamageError:
        return None  # a read that needs the damaged file will say so


def _sources(
    snapshot: Snapshot, parts: Sequence[Part], earlier: Sequence[Page]
) -> Iterator[tuple[pa.Table, float]]:
    names = [name for name in snapshot.columns("transactions") if name != LEFT_OUT]
    schema, left = schema_of("transactions", names), {part.number: part for part in parts}
    yield schema.empty_table(), -math.inf
    for page in earlier:
        file = snapshot.pages[page.number]
        if page.copies and all(part.number in left for part in file.parts()):
            [copy] = page.copies
            yield conform(from_ipc(file.read(*copy.place)), schema), copy.floor
            for part in file.parts():
                del left[part.number]
    for part in left.values():
        if part.best:
            best = snapshot.shard.part_file(part).read_best(part.best, names)
            yield conform(EVERYTHING.apply(best, part.dead), schema), best["score"][-1].as_py()
        else:
            for rows in snapshot.only(parts=[part]).read("transactions", names):
                yield rows, -math.inf
