"""The addresses that a sender's recent transactions would have deployed.

A contract's address is the Keccak-256 of its deployer and that deployer's nonce, so whether a
sender is calling its own new contract can be told from the call alone, with no history. A
backfill needs about a hash a transaction, too many for Python calls, so they are made here,
one nonce to a SIMD lane.
"""

from typing import Any, Final

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from hdc.kernels import ALL
from hdc.lanes import LANES, load, spread, store
from pipeline.evm.actors import LOOK_BACK, ZKSYNC_PREFIX
from pipeline.evm.facts import text
from pipeline.learning.triage.ragged import Flags, Integers, Keys

_ZKSYNC_PREFIX: Final = np.frombuffer(ZKSYNC_PREFIX, np.uint8)
_ADDRESS_CHARACTERS: Final = 42
_DIGITS: Final = np.frombuffer(b"0123456789abcdef", np.uint8)


def _keccak_constants() -> tuple[Keys, Keys, Integers]:
    """The round constants, and each word's rotation and destination, as FIPS 202 derives them."""
    rounds, register = [0] * 24, 1
    for step in range(24 * 7):
        rounds[step // 7] |= (register & 1) << (2 ** (step % 7) - 1)
        register = (register << 1 ^ (register >> 7) * 0x71) & 0xFF
    rotations, x, y = [0] * 25, 1, 0
    for step in range(24):
        rotations[x + 5 * y] = (step + 1) * (step + 2) // 2 % 64
        x, y = y, (2 * x + 3 * y) % 5
    places = [y + 5 * ((2 * x + 3 * y) % 5) for y in range(5) for x in range(5)]
    return np.array(rounds, np.uint64), np.array(rotations, np.uint64), np.array(places)


_ROUNDS, _ROTATIONS, _PLACES = _keccak_constants()


def deployed_by(senders: pa.ChunkedArray, rows: Integers, nonces: Integers, zksync: Flags) -> Keys:
    """Address keys shaped (rows, `LOOK_BACK`): column k is for the nonce k before the given one.

    Columns that reach back past nonce 0 repeat its address.
    """
    characters = _addresses(*text.buffers(senders), rows, nonces, zksync)
    texts = characters.reshape(-1, _ADDRESS_CHARACTERS)
    return text.address_keys(*text.rows_as_column(texts)).reshape(len(rows), LOOK_BACK)


@kernel
def _addresses(
    offsets: text.Offsets, senders: text.Characters, rows: Integers, nonces: Integers, zksync: Flags
) -> text.Characters:
    """The addresses as text, one after another; the two places of "0x" are left blank."""
    out = np.zeros(len(rows) * LOOK_BACK * _ADDRESS_CHARACTERS, np.uint8)
    state = np.zeros((25, LOOK_BACK), np.uint64)
    spare = np.zeros((25 + 5, LANES), np.uint64)  # the moved words, then the parities
    for row in range(len(rows)):
        for word in range(25):
            for lane in range(LOOK_BACK):
                state[word, lane] = 0
        first = 44 if zksync[row] else 2
        for digit in range(40):
            character = senders[offsets[rows[row]] + 2 + digit]
            half = (character & 15) + 9 * (character >> 6)
            for lane in range(LOOK_BACK):
                _absorb(state, lane, first + digit // 2, half << 4 * (1 - digit % 2))
        for lane in range(LOOK_BACK):
            if zksync[row]:
                _absorb_zksync(state, lane, max(nonces[row] - lane, 0))
            else:
                _absorb_nonce(state, lane, max(nonces[row] - lane, 0))
        _permute(state, spare)
        for lane in range(LOOK_BACK):
            at = (row * LOOK_BACK + lane) * _ADDRESS_CHARACTERS + 2
            for place in range(12, 32):
                byte = np.int64(state[place // 8, lane] >> np.uint64(8 * (place % 8)))
                out[at], out[at + 1] = _DIGITS[byte >> 4 & 15], _DIGITS[byte & 15]
                at += 2
    return out


@inner
def _absorb(state: NDArray[np.uint64], lane: int, place: int, byte: int) -> None:
    state[place // 8, lane] ^= np.uint64(byte) << np.uint64(8 * (place % 8))


@inner
def _absorb_nonce(state: NDArray[np.uint64], lane: int, nonce: int) -> None:
    """Complete the RLP list [sender, nonce] around the sender's bytes, and pad the block."""
    size = 0
    while nonce >= 128 and size < 8 and nonce >> 8 * size:
        size += 1
    _absorb(state, lane, 0, 0xD6 + size | 0x94 << 8)
    _absorb(state, lane, 22, nonce if 0 < nonce < 128 else 0x80 + size)
    for place in range(size):
        _absorb(state, lane, 22 + size - place, nonce >> 8 * place & 255)
    _absorb(state, lane, 23 + size, 0x01)
    _absorb(state, lane, 135, 0x80)


@inner
def _absorb_zksync(state: NDArray[np.uint64], lane: int, nonce: int) -> None:
    """Complete three words, a prefix, the sender and the nonce, and pad the block."""
    for place in range(32):
        _absorb(state, lane, place, _ZKSYNC_PREFIX[place])
    for place in range(8):
        _absorb(state, lane, 95 - place, nonce >> 8 * place & 255)
    _absorb(state, lane, 96, 0x01)
    _absorb(state, lane, 135, 0x80)


@inner
def _permute(state: NDArray[np.uint64], spare: NDArray[np.uint64]) -> None:
    """Keccak-f[1600] on every lane."""
    for lane in range(0, LOOK_BACK, LANES):
        for constant in _ROUNDS:
            for x in range(5):
                parity = load(state, x * LOOK_BACK + lane)
                for word in range(x + 5, 25, 5):
                    parity = parity ^ load(state, word * LOOK_BACK + lane)
                store(spare, (25 + x) * LANES, parity)
            for x in range(5):
                right = _rotated(load(spare, (25 + (x + 1) % 5) * LANES), np.uint64(1))
                sides = load(spare, (25 + (x + 4) % 5) * LANES) ^ right
                for word in range(x, 25, 5):
                    mixed = load(state, word * LOOK_BACK + lane) ^ sides
                    store(spare, _PLACES[word] * LANES, _rotated(mixed, _ROTATIONS[word]))
            for plane in range(0, 25, 5):
                for x in range(5):
                    unset = load(spare, (plane + (x + 1) % 5) * LANES) ^ spread(ALL)
                    flips = unset & load(spare, (plane + (x + 2) % 5) * LANES)
                    own = load(spare, (plane + x) * LANES)
                    store(state, (plane + x) * LOOK_BACK + lane, own ^ flips)
            store(state, lane, load(state, lane) ^ spread(constant))


@inner
def _rotated(words: Any, turn: np.uint64) -> Any:
    return words << spread(turn) | words >> spread(np.uint64(64) - turn & np.uint64(63))
