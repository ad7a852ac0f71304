"""The fewest frames that hold a warm segment's rows: its joined copies, and the frames after them.

Walking a log costs a reader more than the rows do, so the stretch that is joined is stepped over.
"""

from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from storage.files.checked import CheckedFile
from storage.files.manifest import Segment
from storage.files.policy import JOIN_FRAMES
from storage.files.warm import Frame, FrameHeader, WarmFile, frame_at
from storage.types.errors import DamageError

# More frames than these wait only where upkeep lags. The log's own walk then suits better,
# since it goes on from one snapshot to the next.
_FEW_FRAMES = 2 * JOIN_FRAMES


class _Outline(msgspec.Struct, array_like=True):
    """The beginning of a `warm.Outline`, with its headers left packed."""

    headers: list[msgspec.Raw]


def fewest_frames(
    segment: Segment, log: WarmFile, blobs: Mapping[int, CheckedFile], *, bulk: bool
) -> list[Frame]:
    """A copy without calldata, logs and calls cannot stand in where that `bulk` is needed."""
    chosen, done = list[Frame](), 0
    for joined in segment.joined:
        if joined.bulk or not bulk:
            file = blobs[joined.blob.number]
            header, start = frame_at(file.path, file, 0, file.checksum.body_bytes)
            chosen.append(Frame(file.path, header, start, file))
        else:
            chosen += log.frames(replace(segment, frames=done + joined.frames), done)
        done += joined.frames
    if done and segment.frames - done <= _FEW_FRAMES and not log.failure:
        with suppress(DamageError):  # the walk from the start names it
            if outline := blobs[segment.joined[-1].blob.number].own_tail:
                return chosen + _after(outline, segment.frames - done, log, segment.end)
    return chosen + log.frames(segment, done)


def _after(outline: memoryview, count: int, log: WarmFile, end: int) -> list[Frame]:
    last = msgspec.msgpack.decode(outline, type=_Outline).headers[-1]
    header, start = msgspec.msgpack.decode(last, type=tuple[FrameHeader, int])
    frames = []
    for number in range(header.number + 1, header.number + 1 + count):
        at = start + sum(size + -size % 8 for size, _ in header.sections.values())
        header, start = frame_at(log.path, log.source, at, end)
        if header.number != number:
            raise DamageError(log.path, f"frame {header.number} stands where {number} should")
        frames.append(Frame(log.path, header, start, log.source))
    return frames
