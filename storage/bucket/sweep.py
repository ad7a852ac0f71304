"""Deleting objects that no manifest will name again: replaced files, and uploads that died."""

import logging
import re
import time

from storage.bucket.ledger import Ledger, pieces_of
from storage.bucket.manifests import read_sealed, seal, shard_prefix
from storage.bucket.objects import MissingObjectError
from storage.types.errors import BucketDamageError, BucketError

GRACE_SECONDS = 3600  # for readers of an older manifest
_OURS = re.compile(r".*(?:\.(\d+)-[0-9a-f]{8}(?:\.\w+)?|/probe-[0-9a-f]{32})")

_log = logging.getLogger(__name__)


def sweep(ledger: Ledger) -> set[str]:
    """Give the files whose objects the bucket has lost.

    Only an object numbered up to the ledger's manifest can go. If that manifest does not name it,
    no other owner's does, so even one that has been replaced unawares deletes nothing in use.
    """
    bucket, prefix, now = ledger.bucket, shard_prefix(ledger.shard), time.time()
    sizes, record = bucket.sizes(prefix), f"{prefix}/outdated"
    try:
        noted = read_sealed(bucket, record, dict[str, float]) if record in sizes else {}
    except (MissingObjectError, BucketDamageError):
        noted = {}
    unnamed = sizes.keys() - {piece.name for piece in pieces_of(ledger.manifest, ledger.files)}
    since = {
        name: noted.get(name, now)
        for name in unnamed
        if (ours := _OURS.fullmatch(name)) and int(ours[1] or 0) <= ledger.manifest.number
    }
    waiting = {name: then for name, then in since.items() if now - then < GRACE_SECONDS}
    bucket.delete_unfinished(prefix, now - GRACE_SECONDS)
    ledger.ahead.forget(due := since.keys() - waiting.keys())
    try:
        bucket.delete(sorted(due))
        if waiting != noted:
            bucket.put(record, seal(waiting))
    except BucketError as error:
        _log.warning("Outdated objects stay in the bucket for now. %s", error)
    for table in ledger.manifest.tables:
        if table.name not in sizes:
            raise BucketDamageError(bucket.url, table.name, "it is missing")
    return {
        path
        for path, pieces in ledger.files.items()
        if any(sizes.get(piece.name) != piece.checksum.size for piece in pieces)
    }
