"""The legacy file.

Layout: ``GOLEMLEG`` | version, 2 bytes big-endian | SHA-256 of the rest | MessagePack `LegacyFile`.
The checksum finds damage; it does not say who wrote the file.
"""

import hashlib
import os
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from hdc import DIMENSIONS
from hdc.memory.legacy import MAX_SHARD_PAIRS
from pipeline.core.config.section import Count, Share
from pipeline.core.errors import InputError, UsageError
from pipeline.evm.facts.features import ENCODER_VERSION
from storage import DiskError
from storage.files.disk import Disk
from storage.files.folds import MAX_CASES
from storage.types.entries import Case, Name

MAX_GENERATIONS = 20
MAX_LESSON_CHARACTERS = 400
MAX_REGIMES, MAX_STRATEGIES = 64, 128

_MAGIC = b"GOLEMLEG"
_VERSION = 1
_HEADER_BYTES = len(_MAGIC) + 2 + 32
_MAX_BYTES = 128 << 20

_Packed = Annotated[bytes, Meta(min_length=DIMENSIONS // 8, max_length=DIMENSIONS // 8)]
_Lesson = Annotated[str, Meta(max_length=MAX_LESSON_CHARACTERS)]


class Shard(msgspec.Struct, frozen=True):
    pairs: _Packed
    situations: _Packed
    lessons: Annotated[list[_Lesson], Meta(min_length=1, max_length=MAX_SHARD_PAIRS)]


class Generation(msgspec.Struct, frozen=True):
    """What one store had learned."""

    store_id: Name
    progress: Count  # grows with the store, so that an old export cannot undo a later one
    back: Annotated[int, Meta(ge=0, le=1000)]  # 0 is the store that wrote the file
    encoder_version: int
    shards: list[Shard]
    # Each name with the product of its five levels.
    regimes: Annotated[list[tuple[Name, _Packed]], Meta(max_length=MAX_REGIMES)]
    # Strategy, regime, mean outcome, and how many outcomes.
    strategies: Annotated[list[tuple[Name, Name, Share, Count]], Meta(max_length=MAX_STRATEGIES)]
    cases: Annotated[list[Case], Meta(max_length=MAX_CASES)] = []


class LegacyFile(msgspec.Struct, frozen=True):
    generations: Annotated[list[Generation], Meta(min_length=1, max_length=MAX_GENERATIONS)]


def write_legacy(path: Path, legacy: LegacyFile) -> int:
    """Replace `path` whole or not at all; give its size."""
    if path.is_dir() or (path.is_file() and path.stat().st_size and not _is_legacy(path)):
        raise UsageError(f"{path} exists and is not a legacy file; choose another name")
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise UsageError(f"{path} is not a plain file in an existing folder; choose another name")
    body = msgspec.msgpack.encode(legacy)
    content = _MAGIC + _VERSION.to_bytes(2) + hashlib.sha256(body).digest() + body
    try:
        Disk().put(path, [content], tag=f".{os.getpid()}")
    except DiskError as error:
        raise UsageError(str(error)) from error
    return len(content)


def read_legacy(path: Path) -> tuple[LegacyFile, int]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    try:
        return _decoded(content), len(content)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is refused, and nothing was changed: {error}") from None


def _is_legacy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _decoded(content: bytes) -> LegacyFile:
    header, body = content[:_HEADER_BYTES], content[_HEADER_BYTES:]
    if not header.startswith(_MAGIC):
        raise ValueError("it is not a legacy file; `golem legacy export` writes one")
    version = int.from_bytes(header[len(_MAGIC) :][:2])
    if len(header) == _HEADER_BYTES and version != _VERSION:
        raise ValueError(f"it has format {version}, and this Golem reads format {_VERSION}")
    if header[-32:] != hashlib.sha256(body).digest():
        raise ValueError("its checksum is wrong, so it is damaged or cut short; copy it again")
    legacy = msgspec.msgpack.decode(body, type=LegacyFile)
    for generation in legacy.generations:
        # An older encoder's features mean what they meant; some transactions just have others.
        if generation.encoder_version > ENCODER_VERSION:
            raise ValueError(
                f"its fingerprints are of encoder {generation.encoder_version}, and this Golem's "
                f"of {ENCODER_VERSION}; upgrade Golem to import it"
            )
    return legacy
