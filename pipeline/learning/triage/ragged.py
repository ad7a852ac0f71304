"""Per-transaction operations on ragged arrays, where row i owns `offsets[i]:offsets[i + 1]`.

Each result depends on one row's items alone, so it is the same wherever a batch is cut.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from hdc.kernels import GOLDEN, mix

Keys = NDArray[np.uint64]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def owners(offsets: Integers) -> Integers:
    """The row of each item."""
    return np.repeat(np.arange(len(offsets) - 1), offsets[1:] - offsets[:-1])


def marked(places: Integers, size: int) -> Flags:
    flags = np.zeros(size, np.bool_)
    flags[places] = True
    return flags


def paired(left: Keys, right: Keys) -> Keys:
    """One key for an ordered pair of well-mixed keys."""
    return (left ^ left >> np.uint64(29)) * GOLDEN + right


def ramp(values: NDArray[Any], low: float, high: float) -> Floats:
    """0 up to `low`, 1 from `high`, and a line between. An unknown (NaN) gives 0.

    >>> ramp(np.array([0, 2, 9, np.nan]), 1, 3).tolist()
    [0.0, 0.5, 1.0, 0.0]
    """
    return _ramp(np.ascontiguousarray(values, np.float64), float(low), 1 / (high - low))


@kernel
def _ramp(values: Floats, low: float, slope: float) -> Floats:
    line = np.empty(len(values))
    for place in range(len(values)):
        height = (values[place] - low) * slope
        line[place] = min(height, 1.0) if height > 0 else 0.0
    return line


@kernel
def strongest(values: Floats, rows: Integers, row_count: int) -> tuple[Floats, Integers]:
    """Each row's largest positive value and its first place; 0 and -1 for a row with none."""
    best = np.zeros(row_count)
    places = np.full(row_count, -1)
    for place in range(len(values)):
        if values[place] > best[rows[place]]:
            best[rows[place]], places[rows[place]] = values[place], place
    return best, places


def picked(values: NDArray[Any], places: Integers) -> Floats:
    """`values` at the places that `strongest` gave; any number for a row with none."""
    return values[places].astype(np.float64, copy=False) if len(values) else np.zeros(len(places))


@kernel
def first_match(keys: Keys, wanted: Keys, offsets: Integers) -> Integers:
    """For each item, the first place in its own row whose key is the wanted one, or -1."""
    size = 1024  # small enough for the cache, unless a row is long
    for row in range(len(offsets) - 1):
        while size < 4 * (offsets[row + 1] - offsets[row]):
            size *= 2
    # A slot that points before the current row is free, so the table is never cleared.
    table = np.full(size, -1)
    found = np.full(len(keys), -1)
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        for place in range(start, stop):
            slot = _slot(table, keys, keys[place], start)
            if table[slot] < start:
                table[slot] = place
        for place in range(start, stop):
            held = table[_slot(table, keys, wanted[place], start)]
            if held >= start:
                found[place] = held
    return found


@inner
def _slot(table: Integers, keys: Keys, key: np.uint64, start: int) -> int:
    slot = int(np.int64(mix(key))) & (len(table) - 1)
    while table[slot] >= start and keys[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot
