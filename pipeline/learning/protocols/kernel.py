"""The row-by-row part of `Protocols`: count callees, bundle fingerprints, adopt newcomers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from hdc.kernels import ONE, mix
from hdc.memory.families import nearest_place

NONE = -1
# Calls that earn a protocol a prototype of its own.
REGULAR = 4
# A prototype's votes are halved at this weight, so it follows its last few hundred calls.
HALVING_WEIGHT = 256
MAX_HOLD = 32

# A direct-mapped table. A rival for the place wears `hold` down, so regulars stay.
CALLEE = np.dtype([("key", "<u8"), ("hold", "<i2"), ("prototype", "<i2"), ("family", "<i2")])
# `key` is 0 in a free place. `first_row` is set by the call that takes the place.
PROTOTYPE = np.dtype([("key", "<u8"), ("weight", "<f4"), ("calls", "<f4"), ("first_row", "<i8")])
# The family that a behaviour suggests. It holds until the families change.
GUESS = np.dtype([("behaviour", "<u8"), ("family", "<i8")])


@kernel
def assign(
    keys: NDArray[np.uint64],
    named: NDArray[np.bool_],
    learnable: NDArray[np.bool_],
    behaviours: NDArray[np.uint64],
    vector_rows: NDArray[np.int64],
    vectors: NDArray[np.uint64],
    callees: Any,
    prototypes: Any,
    votes: NDArray[np.float32],
    guesses: Any,
    centre: NDArray[np.float32],
    axes: NDArray[np.float32],
    bar: float,
) -> NDArray[np.int64]:
    """Return each row's family, or NONE. `keys` are of the named protocol, else of the callee."""
    families = np.full(len(keys), NONE, np.int64)
    for row in range(len(keys)):
        callee = callees[mix(keys[row]) % np.uint64(len(callees))]
        tracked = callee.key == keys[row]
        if tracked and not named[row]:
            families[row] = callee.family
        if not learnable[row]:
            continue
        vector = vectors[vector_rows[row]]
        if not named[row] and families[row] == NONE and not (tracked and callee.prototype != NONE):
            guess = guesses[behaviours[row] % np.uint64(len(guesses))]
            if guess.behaviour != behaviours[row]:
                place, cosine = nearest_place(vector, centre, axes)
                guess.behaviour, guess.family = behaviours[row], place if cosine > bar else NONE
            families[row] = guess.family
        if not tracked:
            if callee.prototype != NONE and callee.key != 0:
                continue
            callee.hold -= 1
            if callee.hold > 0:
                continue
            callee.key, callee.hold, callee.prototype = keys[row], 0, NONE
        callee.hold, callee.family = min(callee.hold + 1, MAX_HOLD), families[row]
        if callee.prototype == NONE and callee.hold >= REGULAR:
            callee.prototype = _claim(prototypes, keys[row], row)
        if callee.prototype != NONE:
            _bundle(prototypes[callee.prototype], votes[callee.prototype], vector)
    return families


@inner
def _claim(prototypes: Any, key: np.uint64, row: int) -> int:
    for place in range(len(prototypes)):
        if prototypes[place].key == 0:
            prototypes[place].key, prototypes[place].first_row = key, row
            return place
    return NONE


@inner
def _bundle(prototype: Any, votes: NDArray[np.float32], vector: NDArray[np.uint64]) -> None:
    for word in range(votes.size // 64):
        bits = vector[word]
        for bit in range(64):
            votes[word * 64 + bit] += np.float32(1 if (bits >> np.uint64(bit)) & ONE else -1)
    prototype.calls += 1
    prototype.weight += 1
    if prototype.weight >= HALVING_WEIGHT:
        prototype.weight /= 2
        for bit in range(votes.size):
            votes[bit] /= 2
