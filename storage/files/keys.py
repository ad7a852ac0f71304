"""Finding rows by transaction hash: sorted runs of (64-bit key, seq).

A key only proposes rows. They may be dead or belong to another hash, so callers read and
compare them. Rejects and signals, which are stored once each, have keys too, under `NO_ROW`.
So do the terms of the cold files, each under a number below that which packs a span of rows.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storage.files.checked import BLOCK_BYTES, CheckedFile
from storage.types.batch import Indices, positions_of
from storage.types.errors import DamageError
from storage.types.ranges import Ranges

Keys = NDArray[np.uint64]
Pairs = NDArray[np.uint64]  # shape (n, 2): key, and seq as its bit pattern

NO_ROW = -1
_SPAN_BITS = 22
_ENDLESS = 2**_SPAN_BITS - 1
_HASH_CHARACTERS = 66
_PAIR_BYTES = 16
_BLOCK_PAIRS = BLOCK_BYTES // _PAIR_BYTES
_FEW_KEYS, _GUESSES = 8, 4
_MERGE_PAIRS = 2**20
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LANES = _GOLDEN * np.arange(1, 17, 2, dtype=np.uint64)


def hash_keys(hashes: pa.ChunkedArray | pa.Array) -> Keys:
    """Mix all 64 digits of each hash, so that hashes that merely count up spread too."""
    if not len(hashes):
        return np.empty(0, np.uint64)
    if isinstance(hashes, pa.ChunkedArray):
        hashes = hashes.chunk(0) if hashes.num_chunks == 1 else hashes.combine_chunks()
    _, offset_buffer, text = hashes.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(hashes) + 1, 4 * hashes.offset)
    if hashes.null_count or (np.diff(offsets) != _HASH_CHARACTERS).any():
        raise ValueError("a transaction hash must be 0x and 64 digits")
    digits = np.frombuffer(text, np.uint8)[offsets[0] : offsets[-1]].reshape(len(hashes), -1)
    words = np.ascontiguousarray(digits[:, 2:]).view("<u8") * _LANES
    words ^= words >> np.uint64(32)
    keys: Keys = words @ _LANES
    return keys


def note_key(*fields: object) -> int:
    digest = hashlib.blake2b(msgspec.msgpack.encode(fields), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def pairs_of(keys: Keys, seqs: Indices) -> Pairs:
    return np.column_stack([keys, seqs.astype(np.int64, copy=False).view(np.uint64)])


def pack_spans(firsts: Indices, lasts: Indices) -> Indices:
    packed: Indices = firsts << _SPAN_BITS | np.minimum(lasts - firsts, _ENDLESS)
    return NO_ROW - 1 - packed


def spans_in(values: Indices) -> tuple[Indices, Indices]:
    """Give the first and last seqs of values below `NO_ROW`."""
    firsts, lengths = np.divmod(NO_ROW - 1 - values, 2**_SPAN_BITS)
    return firsts, np.where(lengths == _ENDLESS, 2**62, firsts + lengths)


def pairs_in(data: memoryview) -> Pairs:
    return np.frombuffer(data, "<u8").reshape(-1, 2)


def sort_pairs(pairs: Sequence[Pairs], *, presorted: bool = False) -> Pairs:
    joined = np.concatenate([np.empty((0, 2), np.uint64), *pairs])
    # The stable sort merges runs that are in order already in linear time.
    return joined.take(np.argsort(joined[:, 0], kind="stable" if presorted else None), axis=0)


class KeyRun:
    """Pairs in key order, in memory."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs

    def check_around(self, positions: Indices) -> None:
        """Make sure of the pairs at and before these positions."""

    def between(self, start: int, stop: int) -> Pairs:
        return self.pairs[start:stop]

    def locate(self, keys: Keys) -> Indices:
        positions = np.searchsorted(self.pairs[:, 0], keys)
        # Damage elsewhere cannot matter: the search ends between two keys that enclose its own.
        self.check_around(positions)
        return positions

    def lookup(self, keys: Keys) -> tuple[Indices, Indices]:
        """Give each match as its place in `keys` and its seq. Sorted keys are found faster."""
        if not len(self.pairs):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        known = self.pairs[:, 0]
        starts = self.locate(keys)
        asked = np.flatnonzero(known[np.minimum(starts, len(known) - 1)] == keys)
        if not asked.size:
            return asked, asked
        stops = np.searchsorted(known, keys[asked], side="right")
        positions = positions_of(starts[asked], stops - starts[asked])
        self.check_around(np.concatenate([positions, stops]))
        return np.repeat(asked, stops - starts[asked]), self.pairs[positions, 1].view(np.int64)


class KeyFile(KeyRun):
    """A run in a file. Each block is checked when a search first depends on it."""

    def __init__(self, file: CheckedFile) -> None:
        self.file = file
        self._unsure = np.ones(-(-file.checksum.body_bytes // BLOCK_BYTES), np.bool_)

    @cached_property
    def pairs(self) -> Pairs:  # type: ignore[override]
        self.file.read(0, 0)  # finds a file of the wrong length
        return pairs_in(self.file.source.read(0, self.file.checksum.body_bytes))

    def lookup(self, keys: Keys) -> tuple[Indices, Indices]:
        """For a few keys, read only the blocks around each."""
        if not 0 < len(keys) <= _FEW_KEYS:
            return super().lookup(keys)
        seqs = [self._around(key) for key in keys]
        return np.repeat(np.arange(len(keys)), [len(each) for each in seqs]), np.concatenate(seqs)

    def _around(self, key: np.uint64) -> Indices:
        """Keys are spread evenly, so a key's size tells nearly where it lies."""
        count = self.file.checksum.body_bytes // _PAIR_BYTES
        guess = int(key) * count >> 64
        for _ in range(_GUESSES if count else 0):
            start = max(min(guess, count) - _BLOCK_PAIRS // 2, 0)
            stop = min(start + _BLOCK_PAIRS, count)
            try:
                known, seqs = self.between(start, stop).T
            except DamageError:
                break  # a guess may stray into blocks on which the answer does not depend
            if (not start or known[0] < key) and (stop == count or key < known[-1]):
                found: Indices = seqs[known == key].view(np.int64)
                return found
            guess = start + ((int(key) - int(known[0])) * count >> 64)
        return super().lookup(np.array([key]))[1]

    def check_around(self, positions: Indices) -> None:
        if self._unsure.any():
            near = np.concatenate([positions - 1, positions]).clip(0, len(self.pairs) - 1)
            blocks = near // _BLOCK_PAIRS
            blocks = np.unique(blocks[self._unsure[blocks]])
            self.file.check_blocks(blocks)
            self._unsure[blocks] = False

    def between(self, start: int, stop: int) -> Pairs:
        return pairs_in(self.file.read(start * _PAIR_BYTES, stop * _PAIR_BYTES))


def lookup(runs: Sequence[KeyRun], keys: Keys) -> tuple[Indices, Indices]:
    order = np.argsort(keys)
    ordered, nothing = keys[order], np.empty(0, np.int64)
    asked, seqs = zip((nothing, nothing), *(run.lookup(ordered) for run in runs), strict=True)
    return order[np.concatenate(asked)], np.concatenate(seqs)


def merge_runs(runs: Sequence[KeyRun], without: Ranges) -> Iterator[memoryview]:
    """Yield the bytes of one run, a slice of the key space at a time to bound memory."""
    slices = sum(len(run.pairs) for run in runs) // _MERGE_PAIRS + 1
    fences = np.array([2**64 * step // slices for step in range(slices)], np.uint64)
    cuts = [[*run.locate(fences).tolist(), len(run.pairs)] for run in runs]
    for step in range(slices):
        pieces = [run.between(*cut[step : step + 2]) for run, cut in zip(runs, cuts, strict=True)]
        pairs = sort_pairs(pieces, presorted=True)
        if without:
            values = pairs[:, 1].view(np.int64)
            gone, spans = without.holds(values), values < NO_ROW
            gone[spans] = without.covers(*spans_in(values[spans]))
            pairs = pairs[~gone]
        yield pairs.ravel().view(np.uint8).data
