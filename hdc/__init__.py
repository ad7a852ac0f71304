"""Hypervectors of 10,240 bits, packed into 160 uint64 words. No I/O, no clock, no chains."""

from hdc.accumulator import Accumulator
from hdc.algebra import bind, bundle, hamming, permute, similarity
from hdc.codebook import Codebook
from hdc.encoder import encode, items
from hdc.search import top_k
from hdc.vectors import DIMENSIONS, WORDS, Vector, pack, unpack

__all__ = [
    "DIMENSIONS",
    "WORDS",
    "Accumulator",
    "Codebook",
    "Vector",
    "bind",
    "bundle",
    "encode",
    "hamming",
    "items",
    "pack",
    "permute",
    "similarity",
    "top_k",
    "unpack",
]
