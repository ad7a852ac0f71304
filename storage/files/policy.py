"""When files are sealed, archived and merged. None of it changes what a reader sees."""

import time
from collections.abc import Iterable, Sequence
from itertools import groupby

from storage.files.manifest import Blob, Catalog, Head, Page, Part, Segment

SEGMENT_ROWS = 100_000
SEGMENT_BYTES = 128 * 2**20
SEGMENT_FRAMES = 1024
# A backfill passes a warm window in under a second; it should not make a small file each time.
SETTLE_SECONDS = 10
SPARSE_WINDOWS, SPARSE_ROWS = 1000, 25_000

LARGE_ROWS = 64_000
MERGE_WIDTH = 8
# Settled files are so many times larger. More would slow every look-up, which reads the footer.
_SETTLED_TIMES = {"transactions": 4, "logs": 16, "calls": 16}

JOIN_FRAMES = 16
_SMALL_FRAME_ROWS, _JOINED_ROWS = 32, 2048

LOOSE_PARTS = 8  # of a table and chain stay off the pages, and up to twice as many
PAGE_PARTS = 128

_CLOCK_SLACK_SECONDS = 86_400


def newest_time(times: Iterable[int | None]) -> int | None:
    """Give a chain's newest time, passing over any far in the future unless all are.

    Pruning and "the last day" count back from it, so one mistyped record must not move it.
    """
    known = [each for each in times if each is not None and each >= 0]
    horizon = time.time() + _CLOCK_SLACK_SECONDS
    return max([each for each in known if each <= horizon] or known, default=None)


def _is_full(segment: Segment, warm_seconds: float, now: float) -> bool:
    span = max((newest - oldest for oldest, newest in segment.times.values()), default=0)
    age = max(now - segment.opened_at, 0)
    return (
        segment.rows >= SEGMENT_ROWS
        or segment.end >= SEGMENT_BYTES
        or segment.frames >= SEGMENT_FRAMES
        or age >= warm_seconds
        or (span >= warm_seconds and age >= SETTLE_SECONDS)
        or (span >= SPARSE_WINDOWS * warm_seconds and segment.rows >= SPARSE_ROWS)
    )


def seal_if_full(head: Head, warm_seconds: float, now: float) -> bool:
    """End the open segment if it is due, as it always is with a window of 0."""
    for segment in head.segments[-1:]:
        if segment.sealed_at is None and _is_full(segment, warm_seconds, now):
            segment.sealed_at = now
            return True
    return False


def is_covered(head: Head, segment: Segment) -> bool:
    return segment.first_frame + segment.frames <= head.checkpoint_frame


def next_to_archive(head: Head, warm_seconds: float, now: float) -> Segment | None:
    """Give the oldest segment once it is past the window, or a second sealed one waits."""
    sealed = [segment for segment in head.segments if segment.sealed_at is not None]
    if not sealed or not is_covered(head, oldest := sealed[0]):
        return None
    past = all(
        newest <= (head.chains[chain_id].timestamp or 0) - warm_seconds
        for chain_id, (_, newest) in oldest.times.items()
    )
    due = past or len(sealed) > 1 or now - (oldest.sealed_at or 0) >= warm_seconds
    return oldest if due else None


def frames_to_join(segment: Segment) -> tuple[int, int, bool] | None:
    """Give how many copies stay, where the next one stops, and whether it takes the bulk.

    A copy of small frames takes in earlier copies that are no larger, up to a bound.
    """
    copies = [each.frames for each in segment.joined]
    waiting, rows = segment.frames - sum(copies), segment.rows / max(segment.frames, 1)
    if waiting < JOIN_FRAMES or rows > _JOINED_ROWS / 2:
        return None
    small = rows < _SMALL_FRAME_ROWS
    taken = min(waiting, max(JOIN_FRAMES, int(4 * _JOINED_ROWS / max(rows, 1))))
    stop = sum(copies) + taken
    while small and copies and copies[-1] <= taken and taken * rows < _JOINED_ROWS:
        taken += copies.pop()
    return len(copies), stop, small


def part_order(part: Part) -> tuple[str, int, int]:
    return part.table, part.chain_id or 0, part.seqs[0]


def parts_to_fold(catalog: Catalog) -> tuple[list[Part], list[Page]]:
    """Pick older parts of one table and chain for a page, and the short pages that they join."""
    for family, same in groupby(catalog.loose, lambda part: (part.table, part.chain_id)):
        parts = [part for part in same if part.oldest is not None]
        if len(parts) > 2 * LOOSE_PARTS:
            own = (page for page in catalog.pages if (page.table, page.chain_id) == family)
            return parts[: len(parts) - LOOSE_PARTS], [p for p in own if p.files < PAGE_PARTS]
    return [], []


def parts_to_merge(
    parts: Sequence[Part], *, thorough: bool, settle: bool = False
) -> list[list[Part]]:
    """Group neighbouring small files; a group of one is a file to be rid of its dead rows.

    Large files are left alone, so that a row is rewritten only a few times however long the
    history grows. Unless `thorough`, files wait for others of about their size. To `settle` is to
    count only much larger files as large.
    """
    groups: list[list[Part]] = []
    for (table, _), same in groupby(parts, lambda part: (part.table, part.chain_id)):
        large = LARGE_ROWS * (_SETTLED_TIMES.get(table, 1) if settle else 1)
        stretches: list[list[Part]] = [[]]
        for part in same:
            if part.rows - len(part.dead) >= large:
                stretches += [[part], []]
            elif sum(each.rows - len(each.dead) for each in stretches[-1]) >= 2 * large:
                stretches.append([part])
            else:
                stretches[-1].append(part)
        for stretch in filter(None, stretches):
            if thorough:
                groups += [stretch] if len(stretch) > 1 or stretch[0].dead else []
            else:
                groups += _worth_merging(stretch, large)
    return groups


def _worth_merging(stretch: list[Part], large: int) -> list[list[Part]]:
    if len(stretch) > 1 and sum(part.rows for part in stretch) >= 2 * large:
        return [stretch]
    for start in range(len(stretch) - MERGE_WIDTH + 1):
        if 3 * stretch[start].rows <= sum(part.rows for part in stretch[start:]):
            return [stretch[start:]]
    return [[part] for part in stretch if 4 * len(part.dead) > part.rows]


def runs_to_merge(runs: Sequence[Blob]) -> list[Blob]:
    """Keep each key run over twice the size of all later ones, so that there are few."""
    for start in range(len(runs) - 1):
        if runs[start].checksum.size <= 2 * sum(run.checksum.size for run in runs[start + 1 :]):
            return list(runs[start:])
    return []
