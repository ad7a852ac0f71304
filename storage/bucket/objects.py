"""A bucket's objects. Keys come from the provider's usual variables, and no error repeats them."""

import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from storage.files.disk import Chunk, Disk
from storage.types.errors import (
    BucketDamageError,
    BucketError,
    BucketRefusedError,
    BucketUnavailableError,
)

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_SMALL_BYTES = 2**20
_QUICK_SECONDS, _PATIENT_SECONDS = 20, 600  # for a small request, and a large one
_REST_SECONDS = 5  # after a timeout, so that a command does not wait for each request in turn
# An upload in parts that dies leaves parts that no listing shows, so few are made that way.
_IN_PARTS_FROM_BYTES = 256 * 2**20
_SECRET_NAME = re.compile(r"(AWS|AZURE|GOOGLE)_.*(KEY|SECRET|TOKEN).*|.*(key|secret|token).*")


class MissingObjectError(BucketError):
    """There is no object of that name."""


class Bucket:
    """Safe to share between threads. `options` are obstore's, and beat the environment."""

    _probed = False
    _resting_until = 0.0

    def __init__(self, url: str, **options: Any) -> None:
        self.url = url.rstrip("/")
        self._options = options
        parts = urlsplit(url)
        self._folder = Path(unquote(parts.path)) if parts.scheme == "file" else None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the connections."""
        return {name: vars(self)[name] for name in ("url", "_options", "_folder")}

    def _connect(self, seconds: float) -> "ObjectStore":
        from obstore.store import LocalStore, from_url  # a store without a bucket never needs it

        if self._folder:
            return LocalStore("/")  # its folder may not be there yet, and readers make none
        return from_url(
            self.url,
            client_options={
                "allow_http": True,  # only an endpoint that the user names can be plain HTTP
                "connect_timeout": timedelta(seconds=5),
                "timeout": timedelta(seconds=seconds),
            },
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            **self._options,
        )

    @cached_property
    def _quick(self) -> "ObjectStore":
        return self._connect(_QUICK_SECONDS)

    @cached_property
    def _patient(self) -> "ObjectStore":
        return self._connect(_PATIENT_SECONDS)

    def _key(self, name: str) -> str:
        return str(self._folder / name).lstrip("/") if self._folder else name

    @contextmanager
    def _asking(self, verb: str, name: str) -> Iterator[None]:
        from obstore import exceptions

        what = f"Cannot {verb} {self.url}/{name}"
        silence = BucketUnavailableError(f"{what}: the bucket does not answer in time.")
        if time.monotonic() < self._resting_until:
            raise silence
        try:
            yield
        except (exceptions.BaseError, OSError, ValueError) as error:
            if re.search(r"\bkind: Timeout\b", str(error)):
                self._resting_until = time.monotonic() + _REST_SECONDS
                raise silence from None
            cause = self._cause(error)
            if "NoSuchBucket" in cause or "ContainerNotFound" in cause:
                raise BucketRefusedError(f"{what}: there is no such bucket. Make it.") from None
            if isinstance(error, FileNotFoundError | exceptions.NotFoundError):
                raise MissingObjectError(f"{what}: it does not exist.") from None
            if re.search(r"range was invalid|\b416 R", cause):
                raise BucketDamageError(self.url, name, "it is cut short") from None
            denials = exceptions.PermissionDeniedError, exceptions.UnauthenticatedError
            if isinstance(error, denials) or re.search(r"\b40[13] [FU]|Permission denied", cause):
                raise BucketRefusedError(
                    f"{what}: access is denied ({cause}). Check the keys and their rights."
                ) from None
            raise BucketUnavailableError(f"{what}: {cause}.") from None

    def _cause(self, error: Exception) -> str:
        """Keep the first line, and of a server's answer only the code: the rest may quote a key."""
        text = str(error)
        cause = re.split(r"\n|:? *<\??\w", text)[0].rpartition(" - ")[2]
        if code := re.search(r"<Code>(\w+)</Code>", text):
            cause += f", {code[1]}"
        for name, value in (*os.environ.items(), *self._options.items()):
            if _SECRET_NAME.fullmatch(name) and len(str(value)) > 3:
                cause = cause.replace(str(value), "***")
        cause = re.sub(r"\?\S+", "", cause)  # a signed address
        return "".join(filter(str.isprintable, cause))[:300].rstrip(".: ")

    def get(self, name: str) -> bytes:
        """Give a small object."""
        with self._asking("read", name):
            return bytes(self._quick.get(self._key(name)).bytes())

    def read(self, name: str, start: int, stop: int) -> memoryview:
        with self._asking("read", name):
            client = self._quick if stop - start <= _SMALL_BYTES else self._patient
            return memoryview(client.get_range(self._key(name), start=start, end=stop))

    def put(self, name: str, data: Chunk) -> None:
        """Write an object whole or not at all, over any of that name."""
        with self._asking("write", name):
            client = self._quick if len(data) <= _SMALL_BYTES else self._patient
            in_parts = len(data) >= _IN_PARTS_FROM_BYTES
            client.put(self._key(name), data, use_multipart=in_parts)
            self._sync(name)

    def create(self, name: str, data: bytes) -> bool:
        """Write an object unless there is one, and tell whether it now holds these bytes.

        So a call whose answer was lost can be repeated. Rivals' bytes must differ.
        """
        from obstore.exceptions import AlreadyExistsError

        with self._asking("write", name):
            try:
                self._quick.put(self._key(name), data, mode="create")
            except AlreadyExistsError:
                return self.get(name) == data
            self._sync(name)
            return True

    def _sync(self, name: str) -> None:
        if self._folder:
            for path in (Path(name), *Path(name).parents):
                Disk().sync(self._folder / path)

    def sizes(self, folder: str) -> dict[str, int]:
        """List every object below a folder, with its size."""
        with self._asking("list", folder):
            cut = len(self._key(folder)) - len(folder)
            found = self._quick.list(self._key(folder)).collect()
        return {each["path"][cut:]: each["size"] for each in found}

    def delete(self, names: Sequence[str]) -> None:
        """Delete those that exist."""
        if names:
            with self._asking("delete", names[0]):
                if self._folder:
                    for name in names:
                        (self._folder / name).unlink(missing_ok=True)
                else:
                    self._quick.delete(names)

    def delete_unfinished(self, folder: str, before: float) -> None:
        """Delete what killed writers left in a bucket that is a folder. No listing shows it."""
        for path in (self._folder / folder).rglob("*#[0-9]*") if self._folder else ():
            with suppress(OSError):
                if path.stat().st_mtime < before:
                    path.unlink()

    def require_create_if_absent(self, folder: str) -> None:
        """Refuse a bucket in which two writers could both win."""
        if self._probed:
            return
        name = f"{folder}/probe-{uuid.uuid4().hex}"
        self.create(name, b"first")
        overwritten = self.create(name, b"second")
        with suppress(BucketError):  # keys that may not delete can still publish
            self.delete([name])
        if overwritten:
            raise BucketError(
                f"{self.url} ignores create-if-absent, so two hosts could write one shard. "
                "Use a service that honours `If-None-Match: *`."
            )
        self._probed = True
