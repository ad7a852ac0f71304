"""Taking damaged files from the bucket again, before a repair gives up any of their rows."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from storage.bucket.manifests import Piece, checked_chunks, contents, newest
from storage.bucket.objects import Bucket
from storage.bucket.receipts import read_receipt
from storage.files.disk import Chunk
from storage.read.shard import Shard
from storage.repair.findings import Workshop
from storage.types.errors import BucketDamageError, DamageError


def refetch(shop: Workshop, bucket: Bucket, store: str, number: int) -> None:
    """The caller holds the shard's lock. What stays damaged is left to the rest of the repair."""
    shard = Shard(shop.root, number)
    with suppress(DamageError, BucketDamageError):
        last = newest(bucket, number, store)
        if not last or last.claim not in read_receipt(shard.path).claims:
            return
        files = {shop.root / name: pieces for name, pieces in contents(bucket, last)[1].items()}

        def replace(error: DamageError, pieces: Sequence[Piece], rest: Chunk = b"") -> None:
            with suppress(BucketDamageError):
                shop.set_aside(error.path, copy=True)
                chunks = (chunk for piece in pieces for chunk in checked_chunks(bucket, piece))
                shop.disk.put(error.path, chain(chunks, [rest]))
                shop.note(error.path, error.problem, rebuilt="what the bucket holds of it")

        for _ in range(2):  # a mended page names more files
            before = len(shop.findings)
            shard.release()
            for file in shard.snapshot().checked_files():
                try:
                    file.read()
                except DamageError as error:
                    if (pieces := files.get(file.path)) and pieces[0].checksum == file.checksum:
                        replace(error, pieces)
            if len(shop.findings) == before:
                break
        snapshot = shard.snapshot()
        for segment in snapshot.head.segments:
            try:
                snapshot.check_frames(segment)
            except DamageError as error:
                pieces = files.get(error.path, ())
                held = sum(piece.checksum.size for piece in pieces)
                if 0 < held <= segment.end:
                    replace(error, pieces, _after(error.path, held))


def _after(path: Path, start: int) -> bytes:
    return path.read_bytes()[start:] if path.exists() else b""
