"""Paths as a user gives them, turned into the files to read."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

from pipeline.core.errors import InputError

# Unfinished downloads, and the markers that Spark and cryo leave beside their output.
_SCRATCH = re.compile(r"^[.]|^_SUCCESS$|^__MACOSX$|[.](_tmp|tmp|crc|part|crdownload)$")
# As cryo names its files.
_NETWORKS = {
    "ethereum": 1,
    "goerli": 5,
    "optimism": 10,
    "bnb": 56,
    "gnosis": 100,
    "polygon": 137,
    "base": 8453,
    "holesky": 17000,
    "arbitrum": 42161,
    "avalanche": 43114,
    "sepolia": 11155111,
}


@dataclass(frozen=True)
class InputFile:
    name: str
    path: Path | None  # None for standard input
    size: int | None  # None for a pipe
    in_folder: bool = False

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return self.path.open("rb") if self.path else nullcontext(sys.stdin.buffer)


def chain_for(name: str, given: int | None) -> int | None:
    """Give the chain of a file's rows that name none: the user's, or the one in the file's name.

    >>> [chain_for(n, None) for n in ("base__logs__1_to_9.csv", "chain_id=7/a.csv", "ethereum.csv")]
    [8453, 7, None]
    """
    if given is not None:
        return given
    network, dashes, _ = PurePath(name).name.partition("__")
    number = re.fullmatch("network_([0-9]{1,18})", network) or re.search(
        r"(?:^|[/\\])chain_id=([0-9]{1,18})[/\\]", name
    )
    return int(number[1]) if number else _NETWORKS.get(network) if dashes else None


def is_scratch(name: str) -> bool:
    return bool(_SCRATCH.search(name))


def find_files(
    paths: Iterable[str | os.PathLike[str]], *, skip: Path | None = None
) -> list[InputFile]:
    """List the files, each once, or say which path is wrong. The folder `skip` is left out."""
    files: list[InputFile] = []
    seen = {skip.resolve()} if skip else set()
    for given in (os.fspath(path) for path in paths):
        if given == "-" and sys.stdin is None:
            raise InputError("cannot read standard input: it is closed")
        try:
            files += [InputFile("stdin", None, None)] if given == "-" else _files_at(given, seen)
        except OSError as error:
            raise InputError(f"cannot read {error.filename or given}: {error.strerror}") from error
    return files


def _files_at(given: str, seen: set[Path]) -> list[InputFile]:
    # `Path("")` is the working folder, which an unset shell variable does not mean.
    if not given:
        raise InputError("an empty path names no file")
    path = Path(given)
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        is_new = path.resolve() not in seen
        files = list(_walk(path, seen))
        if not files and is_new and not any(path.resolve() in old.parents for old in seen):
            raise InputError(f"the folder {given} holds no files")
        return files
    if not stat.S_ISREG(status.st_mode):
        return [InputFile(given, path, None)]
    path.open("rb").close()
    return [InputFile(given, path, status.st_size)]


def _walk(folder: Path, seen: set[Path]) -> Iterator[InputFile]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir(), key=_natural_order):
        if is_scratch(path.name):
            continue
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(path, seen)
        elif stat.S_ISREG(status.st_mode):
            path.open("rb").close()
            yield InputFile(str(path), path, status.st_size, in_folder=True)


def _natural_order(path: Path) -> list[str | int]:
    """Put `9.json` before `10.json`, so that files named by height come in block order."""
    parts = re.split(r"([0-9]+)", path.name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
