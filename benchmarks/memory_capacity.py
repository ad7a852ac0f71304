"""How much a legacy and a resonator can hold, on random vectors."""

import dataclasses

import numpy as np

import hdc
from hdc.memory import Ancestors, Resonator, compress

_QUERIES = 200
_TRIALS = 20


def legacy_recall(pairs: int, shard_pairs: int, flipped: float = 0.0) -> float:
    """The share of stored situations whose own lesson comes back first."""
    rng = np.random.default_rng(pairs)
    situations = hdc.items(np.arange(pairs, dtype=np.uint64))
    shards = compress(situations, [str(row) for row in range(pairs)], shard_pairs=shard_pairs)
    ancestors = Ancestors()
    for shard in shards:
        noise = hdc.pack(rng.random(hdc.DIMENSIONS) < flipped)
        ancestors.absorb([dataclasses.replace(shard, pairs=shard.pairs ^ noise)])
    asked = rng.permutation(pairs)[:_QUERIES].tolist()
    firsts = [ancestors.recall(situations[row])[:1] for row in asked]
    right = [
        bool(first) and first[0].text == str(row) for row, first in zip(asked, firsts, strict=True)
    ]
    return float(np.mean(right))


def solved(factors: int, size: int) -> float:
    """The share of random products that the resonator factors."""
    rng = np.random.default_rng(size)
    books = [hdc.items(rng.integers(2**63, size=size, dtype=np.uint64)) for _ in range(factors)]
    resonator, right = Resonator(books), 0
    for rows in rng.integers(size, size=(_TRIALS, factors)).tolist():
        product = np.bitwise_xor.reduce([book[row] for book, row in zip(books, rows, strict=True)])
        right += resonator.factor(product) == tuple(rows)
    return right / _TRIALS


def main() -> None:
    counts = (50, 100, 200, 500, 1000, 2048)
    print("legacy recall, by pairs   ", *(f"{count:>5}" for count in counts))
    for name, size in (("one vector", max(counts)), ("shards of 100", 100), ("shards of 16", 16)):
        print(f"  {name:24}", *(f"{legacy_recall(count, size):5.2f}" for count in counts))
    flips = (0.0, 0.1, 0.2, 0.3, 0.4)
    print("1,000 pairs, bits flipped ", *(f"{flip:5.0%}" for flip in flips))
    for size in (100, 16):
        print(
            f"  {f'shards of {size}':24}", *(f"{legacy_recall(1000, size, f):5.2f}" for f in flips)
        )
    print(f"resonator, 50 sweeps, {_TRIALS} products each")
    for factors, size in (
        (3, 100),
        (3, 150),
        (3, 250),
        (4, 20),
        (4, 30),
        (4, 50),
        (5, 10),
        (5, 20),
    ):
        shape = f"{factors} x {size} = {size**factors:,}"
        print(f"  {shape:24} {solved(factors, size):5.2f}")
