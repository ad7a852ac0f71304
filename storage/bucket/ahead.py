"""Large files, uploaded before any manifest needs them, so that the commits of meanwhile go on."""

import threading
from collections.abc import Callable, Container, Mapping
from concurrent.futures import Future
from pathlib import Path

from storage.bucket.manifests import Piece
from storage.files.checked import CheckedFile, Checksum

LARGE_BYTES = 4 * 2**20


class Ahead:
    """Safe to share between threads. An upload that fails is left to the round that needs it."""

    def __init__(self, put: Callable[[str, CheckedFile], Piece]) -> None:
        self._put = put
        self._uploads: dict[tuple[str, Checksum], Future[Piece | None]] = {}
        self.folders: dict[Path, list[CheckedFile]] = {}  # of the index, whose files are under way

    def send(self, files: Mapping[str, CheckedFile]) -> bool:
        """Begin with the large ones, by their paths in the store. Tell whether all have ended."""
        ended = True
        for path, file in files.items():
            if file.checksum.size >= LARGE_BYTES:
                new: Future[Piece | None] = Future()
                if (upload := self._uploads.setdefault((path, file.checksum), new)) is new:
                    # Not a pool's thread, which would keep an interrupted process alive.
                    threading.Thread(target=self._run, args=(new, path, file), daemon=True).start()
                ended &= upload.done()
        return ended

    def _run(self, upload: Future[Piece | None], path: str, file: CheckedFile) -> None:
        try:
            upload.set_result(self._put(path, file))
        except Exception:
            upload.set_result(None)

    def piece(self, path: str, checksum: Checksum) -> Piece | None:
        """Give a file's object, waiting for it if it is under way."""
        upload = self._uploads.get((path, checksum))
        return upload.result() if upload else None

    def forget(self, objects: Container[str]) -> None:
        for key, upload in list(self._uploads.items()):
            if upload.done() and (piece := upload.result()) and piece.name in objects:
                del self._uploads[key]
