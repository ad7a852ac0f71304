"""Becoming a shard's owner: a claim, which fences the last one, and a restore if one is due."""

import os
import socket
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from storage.bucket.ledger import AT_ONCE, Files
from storage.bucket.manifests import Manifest, Piece, checked_chunks
from storage.bucket.objects import Bucket
from storage.files.checked import CheckedFile
from storage.files.disk import Disk
from storage.files.faults import crash_point
from storage.files.hot import Changes, Hot
from storage.files.manifest import HEAD, Head, encode
from storage.types.errors import BucketDamageError, DamageError, ShardBusyError
from storage.types.values import Take

SILENT_SECONDS = 60


def holder_name() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def require_free(bucket: Bucket, shard: int, last: Manifest, take: Take) -> None:
    """Clocks decide only whether to ask. Whoever asks, there is one owner."""
    silence = max(time.time() - last.time, 0)
    if last.holder and take != "any" and not (take == "silent" and silence > SILENT_SECONDS):
        holder = "".join(filter(str.isprintable, last.holder))
        raise ShardBusyError(
            f"Shard {shard} of {bucket.url} is being written by {holder}, last heard "
            f"{silence:.0f} s ago. Stop it or let it finish; if that host is lost, `ingest` and "
            f"`follow` take its place after {SILENT_SECONDS} s."
        )


def new_claim(store: str, last: Manifest | None, head: Head | None) -> Manifest:
    """Make the manifest that follows `last`, and says the same but for the head."""
    last = last or Manifest(store=store, number=0, time=0, claim="", holder="")
    return replace(
        last,
        number=last.number + 1,
        time=time.time(),
        claim=uuid.uuid4().hex,
        holder=holder_name(),
        recent=last.recent | {HEAD: encode(head)} if head else last.recent,
    )


def changes_between(old: Mapping[bytes, bytes], new: Mapping[bytes, bytes]) -> Changes:
    changed: Changes = {key: value for key, value in new.items() if old.get(key) != value}
    return changed | dict.fromkeys(old.keys() - new.keys())


def restore(
    bucket: Bucket, root: Path, hot: Hot, disk: Disk, entries: Mapping[bytes, bytes], files: Files
) -> None:
    """Make a shard what the bucket says. The hot entries come last, in one commit."""
    for name in files:
        if not (root / name).resolve().is_relative_to(root):
            raise BucketDamageError(bucket.url, name, "it lies outside the store")
    with ThreadPoolExecutor(AT_ONCE, "golem-restore") as pool:
        paths = [root / name for name in files]
        list(pool.map(partial(_fetch, bucket, disk), paths, files.values()))
    crash_point("bucket.files_restored")
    with hot.write() as own:
        for key, value in changes_between(dict(own.contents()), entries).items():
            if value is None:
                own.delete(key)
            else:
                own.put(key, value)


def _fetch(bucket: Bucket, disk: Disk, path: Path, pieces: Sequence[Piece]) -> None:
    with suppress(DamageError):
        if len(pieces) == 1:
            CheckedFile(path, pieces[0].checksum).read()
            return
    disk.put(path, (chunk for piece in pieces for chunk in checked_chunks(bucket, piece)))
