"""What the reader of a format yields. A new format or table needs no new kind of event."""

from enum import Enum, auto

from pipeline.sources.exports.columns import Layout
from pipeline.sources.exports.parquet_rows import ParquetTable
from pipeline.sources.exports.rows import Rows
from pipeline.sources.files.lines import Problem
from pipeline.sources.traces.saved import Traces
from storage.types.batch import Batch


class Mark(Enum):
    PAUSE = auto()  # a pipe has nothing more for now
    BUSY = auto()  # records have been read, and wait to be decoded
    ROUND_END = auto()  # a live stream has finished the blocks that it had begun


# Records come as a batch. An export comes as its layout, then as rows or as a whole Parquet file.
Event = Batch | Layout | Rows | ParquetTable | Traces | Problem | Mark
