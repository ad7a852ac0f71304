"""Encoding and exact search on one core, beside numpy, Torchhd and FAISS."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import hdc
from benchmarks.timing import best_seconds, peer

FEATURES = 17
VOCABULARY = 4096
ROWS = 2048
TORCHHD_ROWS = 256
REPEATS = 32  # of our encoder, so that every job runs for about as long
VECTORS = 100_000
QUERIES = 32


def main() -> None:
    encoding()
    exact_search()


def encoding() -> None:
    """The peers look items up in a ready table; ours makes them anew in every call."""
    random = np.random.default_rng(0)
    rows = np.stack([random.choice(VOCABULARY, FEATURES, replace=False) for _ in range(ROWS)])
    table = hdc.items(np.arange(VOCABULARY, dtype=np.uint64))
    features, offsets = rows.ravel().astype(np.uint64), np.arange(ROWS + 1) * FEATURES
    out = hdc.encode(features, offsets)
    if not np.array_equal(_unpack_and_sum(table, rows), out):
        raise AssertionError("numpy and hdc.encode disagree")
    unique, spare = np.arange(features.size, dtype=np.uint64), np.empty_like(out)
    work: dict[str, Callable[[], object]] = {
        "hdc.encode": lambda: [hdc.encode(features, offsets, out=out) for _ in range(REPEATS)],
        "if no feature repeats": lambda: hdc.encode(unique, offsets, out=spare),
        "numpy unpack-and-sum": lambda: _unpack_and_sum(table, rows),
    }
    if job := _torchhd_job(table, rows[:TORCHHD_ROWS], out[:TORCHHD_ROWS]):
        work["Torchhd BSC"] = job
    seconds = best_seconds(work, rounds=9)
    counts = {"hdc.encode": ROWS * REPEATS, "Torchhd BSC": TORCHHD_ROWS}
    rates = {name: counts.get(name, ROWS) / taken for name, taken in seconds.items()}
    print(f"Encoding, {FEATURES} features a fingerprint, out of {VOCABULARY:,}")
    for name, rate in rates.items():
        print(f"  {name:22} {rate:12,.0f} /s   ours is {rates['hdc.encode'] / rate:,.1f}x")


def _unpack_and_sum(table: hdc.Vector, rows: NDArray[np.int64]) -> hdc.Vector:
    """A row at a time with 8-bit sums, which stays in cache and so is numpy's fastest way."""
    octets = table.view(np.uint8)
    out = np.empty((len(rows), hdc.WORDS * 8), np.uint8)
    for place, row in enumerate(rows):
        votes = np.unpackbits(octets[row], axis=1).sum(axis=0, dtype=np.uint8)
        out[place] = np.packbits(votes > FEATURES // 2)
    return out.view(np.uint64)


def _torchhd_job(
    table: hdc.Vector, rows: NDArray[np.int64], expected: hdc.Vector
) -> Callable[[], object] | None:
    if (torchhd := peer("torchhd", "torch-hd")) is None or (
        torch := peer("torch", "torch")
    ) is None:
        return None
    torch.set_num_threads(1)
    items = torchhd.BSCTensor(torch.from_numpy(hdc.unpack(table).astype(np.bool_)))
    batches = torch.from_numpy(rows).split(16)

    def job() -> NDArray[np.bool_]:
        return np.concatenate([torchhd.multiset(items[batch]).numpy() for batch in batches])

    if not np.array_equal(hdc.pack(job()), expected):
        raise AssertionError("Torchhd and hdc.encode disagree")
    return job


def exact_search() -> None:
    random = np.random.default_rng(1)
    vectors = random.integers(2**64, size=(VECTORS, hdc.WORDS), dtype=np.uint64)
    queries = random.integers(2**64, size=(QUERIES, hdc.WORDS), dtype=np.uint64)
    _, distances = hdc.top_k(queries, vectors, 10)
    work: dict[str, Callable[[], object]] = {"hdc.top_k": lambda: hdc.top_k(queries, vectors, 10)}
    if faiss := peer("faiss", "faiss-cpu"):
        faiss.omp_set_num_threads(1)
        flat = faiss.IndexBinaryFlat(hdc.DIMENSIONS)
        flat.add(vectors.view(np.uint8))
        work["FAISS IndexBinaryFlat"] = lambda: flat.search(queries.view(np.uint8), 10)
        if not np.array_equal(flat.search(queries.view(np.uint8), 10)[0], distances):
            raise AssertionError("FAISS and hdc.top_k disagree")
    seconds = best_seconds(work)
    print(f"Exact top-10, {QUERIES} queries, {VECTORS:,} vectors")
    for name, taken in seconds.items():
        print(f"  {name:22} {taken * 1e3:12,.1f} ms   ours is {taken / seconds['hdc.top_k']:.1f}x")
