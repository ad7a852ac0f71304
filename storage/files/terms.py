"""The index of a file or frame: which transactions name each term, an address or a kind.

An index is a few runs, each of them, little-endian and padded to 8 bytes:
    first seq, terms, postings (i64) | every 1,024th key (u64) | keys (u64, ascending)
    | where each key's postings start, and the last one's end (u32) | postings (u32)
A posting is a `seq`, counted from the run's first. A key is 62 bits of a term's hash, which is
taken for the term itself: whoever could forge a match could as well name the address in a log.

So that a look-up need not open every file, the shard's keys also give each term's spans of rows.
"""

import hashlib
import re
import struct
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files.keys import Keys, Pairs, pack_spans, pairs_of, sort_pairs
from storage.types.batch import Indices, positions_of
from storage.types.schema import numbers

NAME = "terms"  # of the index in a Parquet file, and of the section in a frame
# An address has another key in each place, so that one index can serve a whole frame.
ADDRESS_COLUMNS = {
    "transactions": ("from_address", "to_address", "contract_address"),
    "logs": ("address", "topic1", "topic2", "topic3"),
    "calls": ("from_address", "to_address"),
}
# A log without indexed arguments, such as an early NFT's transfer, has its parties in the first
# two words of its data. Numbers lie there too, so words that begin like `SMALL` are left out.
LOG_DATA, SMALL = "data", "0x00000000"
PLACES = (*ADDRESS_COLUMNS, LOG_DATA)
COLUMNS = ADDRESS_COLUMNS | {
    "transactions": (*ADDRESS_COLUMNS["transactions"], "kind"),
    "logs": (*ADDRESS_COLUMNS["logs"], LOG_DATA),
}

Postings = tuple[Keys, Indices]  # each one's key and seq
Read = Callable[[int, int], memoryview]

_ADDRESS = re.compile(r"0x[0-9a-f]{40}")
_HEADER = struct.Struct("<qqq")
_FENCE, _FEW_KEYS = 1024, 8
_RUN_POSTINGS = 2**20  # bounds the memory of a merge
_MIX = np.uint64(0x9E3779B97F4A7C15)
NO_POSTINGS: Postings = np.empty(0, np.uint64), np.empty(0, np.int64)


def address_keys(addresses: Iterable[str], places: Iterable[str] = ADDRESS_COLUMNS) -> Keys:
    """Give the keys of those texts that are addresses, in either case, place after place."""
    valid = [text for text in map(str.lower, addresses) if _ADDRESS.fullmatch(text)]
    texts = pa.array(valid, pa.string())
    return np.concatenate([_addresses_in(texts, 42, place)[0] for place in places])


def kind_keys(kinds: Iterable[str]) -> Keys:
    digests = (hashlib.blake2b(kind.encode(), digest_size=8).digest() for kind in kinds)
    return np.frombuffer(b"".join(digests), "<u8")


def _addresses_in(texts: pa.Array, width: int, place: str) -> tuple[Keys, Indices]:
    """Give the key of the last 40 digits of each text of this width, and its position."""
    if texts.null_count == len(texts):
        return NO_POSTINGS
    lengths = np.diff(np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset))
    fitting = lengths == width
    if texts.null_count:
        fitting &= texts.is_valid().to_numpy(zero_copy_only=False)
    if not (places := np.flatnonzero(fitting)).size:
        return NO_POSTINGS
    if lengths.sum() != len(places) * width:
        texts = texts.take(places)
    _, offsets, data = texts.buffers()
    start = int(np.frombuffer(offsets, np.int32, 1, 4 * texts.offset)[0]) + width - 40
    keys = np.zeros(len(places), np.uint64)
    for word in np.ndarray((5, len(places)), "<u8", data, start, (8, width)):
        keys ^= word
        keys *= _MIX
        keys ^= keys >> np.uint64(29)
    return unplaced(keys) | np.uint64(PLACES.index(place)), places


def unplaced(keys: Keys) -> Keys:
    """Clear the two bits that tell an address's place."""
    return keys & ~np.uint64(3)


def _in_log_data(logs: pa.Table, seqs: Indices) -> Iterator[Postings]:
    if not logs["topic1"].null_count:
        return
    bare = logs["topic1"].is_null()
    data, seqs = logs[LOG_DATA].filter(bare).cast(pa.binary()), seqs[bare.to_numpy()]
    for stop in (66, 130):
        words = pc.binary_slice(data, stop - 40, stop).combine_chunks()
        words = pc.if_else(pc.starts_with(words, SMALL[2:]), None, words)
        keys, places = _addresses_in(words, 40, LOG_DATA)
        yield keys, seqs[places]


def _kinds_in(texts: pa.Array) -> tuple[Keys, Indices]:
    coded = pc.dictionary_encode(texts.cast(pa.string()))
    codes = coded.indices.fill_null(-1).to_numpy()
    places = np.flatnonzero(codes >= 0)
    return kind_keys(coded.dictionary.to_pylist())[codes[places]], places


def postings_of(table: str, rows: pa.Table, seqs: Indices) -> Postings:
    """Pair each term in the rows with its row's `seq`."""
    if not rows.num_rows:
        return NO_POSTINGS
    found = list(_in_log_data(rows, seqs)) if table == "logs" else []
    for name in set(COLUMNS[table]).intersection(rows.schema.names) - {LOG_DATA}:
        start, width = 0, 66 if name.startswith("topic") else 42
        for texts in rows[name].chunks:
            keys, at = _kinds_in(texts) if name == "kind" else _addresses_in(texts, width, table)
            found.append((keys, seqs[start + at]))
            start += len(texts)
    return joined(found)


def joined(postings: Iterable[Postings]) -> Postings:
    keys, seqs = zip(NO_POSTINGS, *postings, strict=True)
    return np.concatenate(keys), np.concatenate(seqs)


def encode_run(keys: Keys, seqs: Indices) -> bytes:
    if not len(keys):
        return b""
    first, order = int(seqs.min()), np.argsort(keys)
    keys = keys[order]
    new = np.concatenate([[True], keys[1:] != keys[:-1]])
    words = np.sort((np.cumsum(new) - 1) << 32 | (seqs[order] - first))
    keys, words = keys[new], words[np.concatenate([[True], words[1:] != words[:-1]])]
    starts = np.concatenate([[0], np.cumsum(np.bincount(words >> 32))])
    arrays = keys[::_FENCE], keys, starts.astype("<u4"), words.astype("<u4")
    data = b"".join([_HEADER.pack(first, len(keys), len(words)), *(a.tobytes() for a in arrays)])
    return data + bytes(-len(data) % 8)


class TermIndexBuilder:
    """Indexes a table's rows as they are written, in the order of `seq`."""

    def __init__(self, table: str) -> None:
        self._table = table
        self._runs: list[bytes] = []
        self._waiting: list[Postings] = []

    def offer(self, rows: pa.Table) -> None:
        self._waiting.append(postings_of(self._table, rows, numbers(rows["seq"])))
        if sum(len(keys) for keys, _ in self._waiting) >= _RUN_POSTINGS:
            self._flush()

    def _flush(self) -> None:
        keys, seqs = joined(self._waiting)
        self._waiting, eras = [], seqs >> 32
        if len(seqs) and eras.min() < eras.max():  # a run's postings have 32 bits
            self._runs += [encode_run(keys[eras == e], seqs[eras == e]) for e in np.unique(eras)]
        else:
            self._runs.append(encode_run(keys, seqs))

    def encode(self) -> bytes:
        self._flush()
        return b"".join(self._runs)


class _Run:
    def __init__(self, read: Read, start: int) -> None:
        self._read = read
        self._first, self._terms, self._postings = _HEADER.unpack(read(start, start + _HEADER.size))
        self._fences_at = start + _HEADER.size
        self._keys_at = self._fences_at + 8 * -(-self._terms // _FENCE)
        self._starts_at = self._keys_at + 8 * self._terms
        self._postings_at = self._starts_at + 4 * (self._terms + 1)
        self.end = (end := self._postings_at + 4 * self._postings) + (start - end) % 8

    def _keys(self, start: int, stop: int) -> Keys:
        return np.frombuffer(self._read(self._keys_at + 8 * start, self._keys_at + 8 * stop), "<u8")

    def _numbers(self, at: int, start: int, stop: int) -> Indices:
        return np.frombuffer(self._read(at + 4 * start, at + 4 * stop), "<u4").astype(np.int64)

    def postings(self, start: int = 0, stop: int | None = None) -> Postings:
        """Give all the postings of a stretch of keys."""
        stop = self._terms if stop is None else stop
        starts = self._numbers(self._starts_at, start, stop + 1)
        seqs = self._numbers(self._postings_at, int(starts[0]), int(starts[-1])) + self._first
        return np.repeat(self._keys(start, stop), np.diff(starts)), seqs

    def spans(self) -> tuple[Keys, Indices, Indices]:
        """Give each key with its first and its last seq."""
        starts = self._numbers(self._starts_at, 0, self._terms + 1)
        seqs = self._numbers(self._postings_at, 0, self._postings) + self._first
        return self._keys(0, self._terms), seqs[starts[:-1]], seqs[starts[1:] - 1]

    def find(self, wanted: Keys) -> Iterator[Postings]:
        """For a few keys, ascending, read only the stretches between fences that may hold them."""
        fences = np.frombuffer(self._read(self._fences_at, self._keys_at), "<u8")
        size = _FENCE if len(wanted) <= _FEW_KEYS else _FENCE * len(fences)
        stretches = fences[:: size // _FENCE].searchsorted(wanted, "right") - 1
        for stretch in dict.fromkeys(stretches[stretches >= 0].tolist()):
            start, own = stretch * size, wanted[stretches == stretch]
            keys = self._keys(start, min(start + size, self._terms))
            places = keys.searchsorted(own, "right") - 1
            if (places := places[keys[places] == own]).size:
                starts = self._numbers(self._starts_at, start, start + len(keys) + 1)
                firsts, counts = starts[places], np.diff(starts)[places]
                low, high = int(firsts[0]), int(firsts[-1] + counts[-1])
                seqs = self._numbers(self._postings_at, low, high) + self._first
                yield np.repeat(keys[places], counts), seqs[positions_of(firsts - low, counts)]


def _runs(read: Read, start: int, stop: int) -> Iterator[_Run]:
    while start < stop:
        yield (run := _Run(read, start))
        start = run.end


def search(read: Read, start: int, stop: int, wanted: Keys) -> Iterator[Postings]:
    """Find the postings of distinct, ascending keys in the index that lies between two bytes."""
    for run in _runs(read, start, stop):
        yield from run.find(wanted)


def span_pairs(indexes: Iterable[memoryview]) -> Pairs:
    """Give each term of some indexes once, with its span, for the shard's keys."""
    found = [run.spans() for data in indexes for run in _runs(in_memory(data), 0, len(data))]
    if not found:
        return sort_pairs([])
    keys, firsts, lasts = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(keys, kind="stable")
    keys = unplaced(keys[order])
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    firsts = np.minimum.reduceat(firsts[order], starts)
    return pairs_of(keys[starts], pack_spans(firsts, np.maximum.reduceat(lasts[order], starts)))


def merge(indexes: Iterable[memoryview]) -> bytes:
    runs = (run for data in indexes for run in _runs(in_memory(data), 0, len(data)))
    return encode_run(*joined(run.postings() for run in runs))


def in_memory(data: memoryview) -> Read:
    return lambda start, stop: data[start:stop]
