"""Finding the sound frames of a warm log, with or without a manifest."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from zlib_ng.zlib_ng import crc32

from storage.files import terms
from storage.files.keys import hash_keys
from storage.files.manifest import Segment
from storage.files.source import MappedFile
from storage.files.warm import Frame, frame_at, pack_frame, whole_index
from storage.repair.draft import Draft, number_of
from storage.types.errors import DamageError
from storage.types.ranges import Ranges
from storage.types.schema import numbers
from storage.write.commit import frame_keys

# Every header starts with this key, after the frame's prefix and the size of its map.
_FIRST_KEY, _KEY_AT = b"\xa6number", 9
_DERIVED = ("keys", terms.NAME)


def _end(frame: Frame) -> int:
    return frame.start + sum(size + -size % 8 for size, _ in frame.header.sections.values())


def sound_frames(path: Path, end: int | None = None) -> Iterator[Frame]:
    """Yield the frames whose rows are sound, even if a section that follows from them is not."""
    data = path.read_bytes()[:end] if path.exists() else b""
    source, at = MappedFile(path, 0), 0
    while 0 <= at < len(data):
        try:
            frame = Frame(path, *frame_at(path, source, at, len(data)), source)
            for name in frame.header.sections.keys() - _DERIVED:
                frame.section(name)
        except DamageError:
            at = data.find(_FIRST_KEY, at + _KEY_AT + 1) - _KEY_AT
        else:
            yield frame
            at = _end(frame)


def _sound_section(frame: Frame, name: str) -> memoryview:
    try:
        return frame.section(name)
    except DamageError:
        if name not in _DERIVED:
            raise
    rows = frame.batch()
    if name == terms.NAME:
        return whole_index(rows, None)
    hashes, seqs = rows.transactions["hash"], numbers(rows.transactions["seq"])
    notes = numbers(rows.records["key"], 0)
    return frame_keys(hash_keys(hashes), seqs, notes).ravel().view(np.uint8).data


def _seqs(frames: Sequence[Frame]) -> Ranges:
    held = Ranges()
    for frame in frames:
        held |= Ranges.span(frame.header.seqs[0], frame.header.seqs[1] + 1)
    return held


def adopt_logs(draft: Draft) -> list[Frame]:
    """List the logs on the disk in the head, each up to its last sound frame."""
    head, every = draft.head, []
    for path in sorted(path for path in draft.files() if path.suffix == ".log"):
        if not (frames := list(sound_frames(path))):
            lost = "any rows that it held"
            draft.shop.note(path, "it has no sound frame", lost=lost)
            continue
        first, last, seqs = frames[0].header.number, frames[-1].header.number, _seqs(frames).edges
        segment = Segment(
            number=number_of(path),
            first_frame=first,
            first_seq=int(seqs[0]) if seqs.size else head.next_seq,
            opened_at=time.time(),
            sealed_at=time.time(),
            end=_end(frames[-1]),
            frames=last + 1 - first,
            rows=int(seqs[-1] - seqs[0]) if seqs.size else 0,
        )
        if (rest := path.stat().st_size - segment.end) > 0:
            lost = "their rows, if they were committed"
            draft.shop.note(path, f"its last {rest:,} bytes are no whole frame", lost=lost)
        head.segments.append(segment)
        head.next_frame = max(head.next_frame, last + 1)
        head.next_seq = max(head.next_seq, segment.first_seq + segment.rows)
        head.next_record = max(head.next_record, *(f.header.records[1] + 1 for f in frames))
        every += frames
    return every


def mend_log(draft: Draft, segment: Segment, problem: str) -> bool:
    """Put a closed log of the sound frames in a damaged one's place. True if it lost none."""
    path = draft.shard.segment_path(segment.number)
    frames = list(sound_frames(path, segment.end))
    gone = Ranges.span(segment.first_seq, segment.first_seq + segment.rows) - _seqs(frames)
    lost = (
        f"{segment.frames - len(frames):,} of its {segment.frames:,} commits, with "
        f"{len(gone - segment.dead):,} transactions{_whereabouts(segment, frames)}: "
        "ingest their blocks again"
    )
    whole = len(frames) == segment.frames
    if whole:
        draft.shop.note(path, problem, rebuilt="the log and its indexes, with every row")
    else:
        draft.shop.note(path, problem, rebuilt="its sound commits" if frames else None, lost=lost)
        draft.rows_changed = True
    if not frames:
        draft.head.segments.remove(segment)
        return whole
    segment.number, segment.frames, segment.joined = draft.new_number(), len(frames), []
    segment.sealed_at = segment.sealed_at or time.time()
    segment.dead |= gone
    chunks = []
    for number, frame in enumerate(frames, segment.first_frame):
        sections = {name: _sound_section(frame, name) for name in frame.header.sections}
        sums = {name: (len(data), crc32(data)) for name, data in sections.items()}
        header = msgspec.structs.replace(frame.header, number=number, sections=sums)
        chunks += pack_frame(header, sections)
    draft.shop.disk.put(draft.shard.segment_path(segment.number), chunks)
    segment.end = sum(map(len, chunks))
    return whole


def _whereabouts(segment: Segment, frames: Sequence[Frame]) -> str:
    """Say between which sound commits the lost ones lay."""
    held = {frame.header.number: frame.header for frame in frames}
    every = range(segment.first_frame, segment.first_frame + segment.frames)
    lost = [number for number in every if number not in held]
    words = ""
    if lost and (before := held.get(lost[0] - 1)) and len(before.chains) == 1:
        words += f", stored after block {before.blocks[1]} of chain {before.chains[0]}"
    if lost and (after := held.get(lost[-1] + 1)) and len(after.chains) == 1:
        words += f", stored before block {after.blocks[0]} of chain {after.chains[0]}"
    return words
