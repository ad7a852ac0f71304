"""The lag that workers last measured, kept in the data directory for `golem status`."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec


class Lag(msgspec.Struct, frozen=True, kw_only=True):
    """How many messages of a partition were waiting, at a time in Unix seconds."""

    topic: str
    partition: int
    messages: int
    measured_at: int


def _path_of(data_dir: Path, lag: Lag) -> Path:
    return data_dir / "lag" / f"{lag.topic}-{lag.partition}.json"


def write_lag(data_dir: Path, lag: Lag) -> None:
    path = _path_of(data_dir, lag)
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f"{os.getpid()}-{os.urandom(4).hex()}.tmp")
    try:
        draft.write_bytes(msgspec.json.encode(lag))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def withdraw_lag(data_dir: Path, lag: Lag) -> None:
    """Remove a measurement unless the partition's next reader, on this host, has made another."""
    path = _path_of(data_dir, lag)
    with suppress(FileNotFoundError):
        if path.read_bytes() == msgspec.json.encode(lag):
            path.unlink()


def read_lag(data_dir: Path) -> list[Lag]:
    """Give the lag of every partition that a worker on this directory has read."""
    found = []
    for path in (data_dir / "lag").glob("*.json"):
        try:
            found.append(msgspec.json.decode(path.read_bytes(), type=Lag))
        except (OSError, msgspec.DecodeError, UnicodeError):
            continue  # never synced, so a power cut may leave junk until the next measurement
    return sorted(found, key=lambda lag: (lag.topic, lag.partition))
