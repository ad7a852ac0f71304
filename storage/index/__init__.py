"""The look-alike index: vectors of distinct behaviours, and postings that lead to their rows."""

from storage.index.reader import IndexReader as IndexReader
from storage.index.shard import IndexStatus as IndexStatus
from storage.index.shard import ShardIndex as ShardIndex
from storage.index.spaces import Cosine, Hamming
from storage.index.tiers import Neighbours, VectorIndex

__all__ = ["Cosine", "Hamming", "Neighbours", "VectorIndex"]
