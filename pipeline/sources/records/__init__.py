"""Golem's own records, as JSON, to and from the batch."""

from pipeline.sources.records.decode import decode_lines as decode_lines
from pipeline.sources.records.decode import decode_objects as decode_objects
from pipeline.sources.records.encode import encode_records as encode_records
