"""Recall@10 of the index against an exact scan, on real fingerprints, after each merge."""

import tempfile
from pathlib import Path

import numpy as np

import hdc
from benchmarks.fingerprints import encoded, observed
from storage.index import Hamming, VectorIndex

QUERIES = 300
MERGE_EVERY = 1000


def recalls(folder: Path, fingerprints: hdc.Vector) -> dict[int, float]:
    """By index size. Queries are held out, and an answer as near as the true tenth is right."""
    shuffled = np.random.default_rng(0).permutation(fingerprints)
    queries, known = shuffled[:QUERIES], shuffled[QUERIES:]
    index, found = VectorIndex(folder, Hamming(), segment_vectors=3500), {}
    for start in range(0, len(known), MERGE_EVERY):
        stop = min(start + MERGE_EVERY, len(known))
        index.add(np.arange(start, stop, dtype=np.uint64), known[start:stop])
        index.merge()
        _, exact = hdc.top_k(queries, known[:stop], 10)
        answers = zip(index.search(queries, 10), queries, strict=True)
        apart = np.stack([hdc.hamming(known[hit.keys], query) for hit, query in answers])
        found[stop] = float((apart <= exact[:, -1:]).mean())
    return found


def main() -> None:
    behaviours, origin = observed()
    print(f"{len(behaviours):,} distinct fingerprints of {origin}")
    with tempfile.TemporaryDirectory() as folder:
        for size, recall in recalls(Path(folder), encoded(behaviours)).items():
            print(f"  {size:6,} merged   recall@10 {recall:.4f}")
