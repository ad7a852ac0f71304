"""Where settings were read from, so that they can be read again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

Stamp = tuple[int, int, int] | None


def stamp_of(path: Path) -> Stamp:
    """Give what changes whenever a file is saved, replaced or deleted."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


@dataclass(frozen=True)
class Source:
    """It is no setting: equal settings are equal wherever they came from."""

    path: Path | None = field(default=None, compare=False)
    stamp: Stamp = field(default=None, compare=False, repr=False)  # from before the reading
    flags: Mapping[str, object] | None = field(default=None, compare=False, repr=False)
