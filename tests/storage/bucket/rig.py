from contextlib import contextmanager

from storage.bucket.objects import Bucket
from storage.files.manifest import encode
from storage.read.export import export
from storage.types.errors import BucketUnavailableError


class FaultyBucket(Bucket):
    """Fails each request for which `fails` is true: before it is made, or with `late` after."""

    late = False

    def fails(self, verb, name):
        return False

    @contextmanager
    def _asking(self, verb, name):
        failing = self.fails(verb, name)
        if not failing or self.late:
            with super()._asking(verb, name):
                yield
        if failing:
            raise BucketUnavailableError(f"Cannot {verb} {name}: it is down.")

    def down(self):
        self.fails = lambda *_: True

    def up(self):
        del self.fails


def state(store, shard=0):
    """All of a shard's hot entries but the head, its head's counts, and every byte of its files."""
    manifest, files = export(store.open_shards()[shard])
    head = manifest.head
    head.epoch = head.version = head.next_file = 0
    held = {str(file.name): bytes(file.source.read(0, file.size)) for file in files}
    return manifest.entries | {b"head": encode(head)}, held
