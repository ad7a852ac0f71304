"""Binary columns, spelled as 0x text in one pass. Parquet input spends most of its time here."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hdc.compiling import kernel

_OFFSET_TYPES = {pa.binary(): np.int32, pa.large_binary(): np.int64}


def is_binary(kind: pa.DataType) -> bool:
    return kind in _OFFSET_TYPES or kind == pa.binary_view() or pa.types.is_fixed_size_binary(kind)


def hex_of(column: pa.Array) -> pa.Array:
    if column.type not in _OFFSET_TYPES:
        column = column.cast(pa.large_binary())
    _, offset_bytes, data = column.buffers()
    offsets = np.frombuffer(offset_bytes, _OFFSET_TYPES[column.type])
    offsets = offsets[column.offset : column.offset + len(column) + 1].astype(np.int64)
    size = 2 * int(offsets[-1] - offsets[0] + len(column))
    if size >= 2**31:
        raise pa.ArrowCapacityError("a few rows hold more than 1 GiB")
    known = np.asarray(column.is_valid()) if column.null_count else np.ones(len(column), bool)
    # A view makes it read-only whatever its origin, so that the kernel is compiled once.
    source = np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)
    characters = pa.allocate_buffer(size)
    ends = _spell(offsets, source, known, np.frombuffer(characters, np.uint16))
    validity = pa.py_buffer(np.packbits(known, bitorder="little")) if column.null_count else None
    parts = [validity, pa.py_buffer(ends), characters]
    return pa.Array.from_buffers(pa.string(), len(column), parts, column.null_count)


@kernel
def _spell(
    offsets: NDArray[np.int64],
    source: NDArray[np.uint8],
    known: NDArray[np.bool_],
    pairs: NDArray[np.uint16],
) -> NDArray[np.int32]:
    """Write two characters at a time, little-endian. Return the texts' offsets."""
    ends = np.zeros(len(offsets), np.int32)
    for row in range(len(known)):
        ends[row + 1] = ends[row] + 2 * (offsets[row + 1] - offsets[row] + 1) * known[row]
        if not known[row]:
            continue
        pairs[ends[row] // 2] = 0x7830  # "0x"
        given = source[offsets[row] : offsets[row + 1]]
        spelled = pairs[ends[row] // 2 + 1 : ends[row + 1] // 2]
        for at in range(len(given)):  # no branch and no table, so that it vectorises
            digits = np.uint16((given[at] >> 4) | (given[at] & 15) << 8)
            letters = np.uint16((digits + 0x0606) >> 4 & 0x0101)
            spelled[at] = np.uint16(digits + 0x3030 + 39 * letters)
    return ends
