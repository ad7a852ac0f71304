"""A shard as its readers see it in a bucket: hot entries and files, fetched as they are needed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from storage.bucket.cache import Cache, Fetch
from storage.bucket.manifests import Manifest, Piece, decode_pieces, file_key
from storage.bucket.objects import MissingObjectError
from storage.bucket.tables import Recent, Table, merged
from storage.files.checked import CheckedFile, Checksum
from storage.files.hot import Changes, Entries, Hot
from storage.files.manifest import Catalog, Head
from storage.files.source import Source
from storage.read.shard import Shard, Snapshot
from storage.types.errors import MissingFileError, StorageError


class RemoteFile:
    """A `Source` that lies in one or more objects.

    `locate` gives them. It is told whether the last ones have gone, as they do when the pieces
    of a warm log are joined.
    """

    def __init__(
        self, cache: Cache, fetch: Fetch, path: Path, locate: Callable[[bool], Sequence[Piece]]
    ) -> None:
        self._cache, self._fetch, self._path, self._locate = cache, fetch, path, locate
        self._pieces: Sequence[Piece] = ()

    def hold(self) -> None:
        """Knowing the objects is enough, since the bucket keeps a replaced one for a while."""
        self._pieces = self._pieces or self._locate(False)

    def read(self, start: int, stop: int | None) -> memoryview:
        self.hold()
        while True:
            tried = self._pieces
            try:
                return self._read(tried, start, stop)
            except MissingObjectError:
                self._pieces = self._locate(True)
                if self._pieces == tried:
                    raise MissingFileError(self._path, "the bucket lacks its object") from None

    def _read(self, pieces: Sequence[Piece], start: int, stop: int | None) -> memoryview:
        found, at = [], 0
        ahead = self._path.suffix == ".log"  # its frames are read in turn, and each is small
        for piece in pieces:
            size = piece.checksum.size
            low, high = max(start - at, 0), size if stop is None else min(stop - at, size)
            if low < high:
                found.append(self._cache.read(self._fetch, piece.name, size, low, high, ahead))
            at += size
        return found[0] if len(found) == 1 else memoryview(b"".join(found))


class PublishedEntries(Entries):
    """The hot entries of one manifest. `newer` stands in once its tables have been deleted."""

    def __init__(
        self, path: Path, tables: Sequence[Table], recent: Changes, newer: Callable[[], Entries]
    ) -> None:
        self.path = path
        self._recent, self._newer = recent, newer
        self._layers: list[Table | Recent] = [*tables, Recent(recent)]

    def _instead(self, error: MissingFileError) -> Entries:
        if (newer := self._newer()) is self:
            raise error
        return newer

    def get(self, key: bytes) -> bytes | None:
        if key in self._recent:
            return self._recent[key]
        try:
            for layer in reversed(self._layers):
                if (item := next(layer.items(key), None)) and item[0] == key:
                    return item[1]
        except MissingFileError as error:
            return self._instead(error).get(key)
        return None

    def items(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        try:
            for key, value in merged(layer.items(prefix + start) for layer in self._layers):
                if not key.startswith(prefix):
                    return
                if value is not None:
                    yield key[len(prefix) :], value
                start = key[len(prefix) :] + b"\0"
        except MissingFileError as error:
            yield from self._instead(error).items(prefix, start)

    def contents(self) -> Iterator[tuple[bytes, bytes]]:
        return (item for item in self.items(b"") if not item[0].startswith(file_key("")))

    def last(self, prefix: bytes) -> tuple[bytes, bytes] | None:
        try:
            layers = (layer.backwards(prefix + b"\xff" * 9) for layer in self._layers)
            for key, value in merged(layers, backwards=True):
                if not key.startswith(prefix):
                    break
                if value is not None:
                    return key[len(prefix) :], value
        except MissingFileError as error:
            return self._instead(error).last(prefix)
        return None


class _PublishedHot(Hot):
    def __init__(self, shard: "PublishedShard") -> None:
        self.path, self._shard = shard.hot_path, shard

    @property
    def size(self) -> int:
        return sum(table.checksum.size for table in self._shard.manifest(False).tables)

    @contextmanager
    def read(self) -> Iterator[Entries]:
        yield self._shard.entries()

    def write(self) -> NoReturn:
        raise StorageError(f"Shard {self._shard.number} belongs to another host.")


class PublishedShard(Shard):
    """`manifest` gives the newest that is known, or if told so, the newest that there is."""

    def __init__(
        self,
        url: str,
        number: int,
        cache: Cache,
        fetch: Fetch,
        manifest: Callable[[bool], Manifest],
    ) -> None:
        self._url, self._root = url, Path(url)  # the path only names files in errors
        super().__init__(self._root, number, self._open_file)
        self.manifest = manifest
        self._cache, self._fetch = cache, fetch
        self._hot = _PublishedHot(self)
        self._tables: dict[Piece, Table] = {}
        self._entries: tuple[Manifest, Entries] | None = None

    @property
    def hot(self) -> Hot:
        return self._hot

    @property
    def followed(self) -> bool:
        return True

    @property
    def elsewhere(self) -> str:
        return self._url

    def entries(self, anew: bool = False) -> Entries:
        manifest, known = self.manifest(anew), self._entries
        if not known or known[0] is not manifest:
            tables = {p: self._tables.get(p) or self._open_table(p) for p in manifest.tables}
            entries = PublishedEntries(
                self.hot_path, list(tables.values()), manifest.recent, lambda: self.entries(True)
            )
            self._tables, self._entries = tables, (known := (manifest, entries))
        return known[1]

    def open(self, head: Head, catalog: Catalog, known: Snapshot | None) -> Snapshot:
        snapshot = super().open(head, catalog, known)
        for segment in head.segments:
            copies = [(each, snapshot.blobs[each.blob.number]) for each in segment.joined]
            snapshot.warm[segment.number].copies = copies
        return snapshot

    def _open_table(self, piece: Piece) -> Table:
        path = self._root / piece.name
        source = RemoteFile(self._cache, self._fetch, path, lambda _: (piece,))
        return Table(CheckedFile(path, piece.checksum, lambda *_: source))

    def pieces(self, path: Path, anew: bool = False) -> tuple[Piece, ...]:
        if not (value := self.entries(anew).get(file_key(str(path.relative_to(self._root))))):
            raise MissingFileError(path, "the manifest names no object for it")
        return decode_pieces(value)

    def _open_file(self, path: Path, _size: int, _checksum: Checksum | None) -> Source:
        return RemoteFile(self._cache, self._fetch, path, lambda anew: self.pieces(path, anew))

    def index_file(self, name: str) -> Path:
        for anew in (False, True):
            with suppress(MissingFileError, MissingObjectError):
                [piece] = self.pieces(self.path / "index" / name, anew)
                return self._cache.whole(self._fetch, piece.name, piece.checksum.size)
        raise FileNotFoundError(name)
