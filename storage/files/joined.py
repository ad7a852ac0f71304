"""Copies of many warm frames as one, because a frame costs a reader the same however small it is.

The log itself stays as it was committed, and recovery and archiving read only the log. A copy of
large frames leaves out their calldata, logs and calls, which would double what a follower writes.
Its tail is the frames' `Outline`.
"""

from collections.abc import Sequence

import pyarrow as pa
from zlib_ng.zlib_ng import crc32

from storage.files import terms
from storage.files.disk import Chunk
from storage.files.warm import Frame, FrameHeader, pack_frame
from storage.types.batch import CHILDREN
from storage.types.schema import from_ipc, signal_columns, to_ipc


def join_frames(frames: Sequence[Frame], *, bulk: bool) -> list[Chunk]:
    names = ("records", "transactions", "inputs") if bulk else ("records", "transactions")
    pieces = {name: [from_ipc(frame.section(name)) for frame in frames] for name in names}
    for name in CHILDREN if bulk else ():
        pieces[name] = [frame.child(name, None) for frame in frames if name in frame.header.tables]
    sections = {
        name: to_ipc(pa.concat_tables(tables, promote_options="default").combine_chunks(), level=1)
        for name, tables in pieces.items()
        if tables
    }
    headers = [frame.header for frame in frames]
    if all(terms.NAME in each.sections for each in headers):
        sections[terms.NAME] = memoryview(terms.merge(f.section(terms.NAME) for f in frames))
    header = FrameHeader(
        number=headers[0].number,
        stamp=headers[-1].stamp,
        seqs=_enclosing([each.seqs for each in headers]),
        records=_enclosing([each.records for each in headers]),
        blocks=_enclosing([each.blocks for each in headers]),
        chains=tuple(sorted({chain for each in headers for chain in each.chains})),
        tables=tuple(sorted({table for each in headers for table in each.tables})),
        signals=signal_columns(name for each in headers for name in each.signals),
        sections={name: (len(data), crc32(data)) for name, data in sections.items()},
        oldest=min(each.oldest or 0 for each in headers),
        newest=max(each.newest for each in headers),
        top_score=max(each.top_score for each in headers),
    )
    return pack_frame(header, sections)


def _enclosing(spans: list[tuple[int, int]]) -> tuple[int, int]:
    lows, highs = zip(*([span for span in spans if span[0] <= span[1]] or [(0, -1)]), strict=True)
    return min(lows), max(highs)
