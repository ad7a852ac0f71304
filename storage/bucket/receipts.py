"""`shards/NNN/receipt.json`: what a data directory knows of its own dealings with the bucket."""

from pathlib import Path
from typing import Literal

import msgspec

from storage.files.disk import Disk
from storage.files.manifest import Head
from storage.types.errors import DamageError, DiskError

_FILE = "receipt.json"


class Sent(msgspec.Struct, frozen=True):
    """How far the bucket has a shard."""

    time: float = 0  # of this directory's last upload
    next_seq: int = 0
    next_frame: int = 0
    logged_bytes: int = 0

    @classmethod
    def of(cls, head: Head | None, time: float) -> "Sent":
        return cls(time, head.next_seq, head.next_frame, head.logged_bytes) if head else cls()


class Receipt(msgspec.Struct, frozen=True, kw_only=True):
    # A claim is noted before it is made, since its answer may be lost; so the last few stay.
    claims: tuple[str, ...] = ()
    state: Literal["held", "released", "lost"] = "lost"
    sent: Sent = Sent()
    problem: str | None = None  # why the last upload failed

    def save(self, folder: Path, disk: Disk) -> None:
        disk.put(folder / _FILE, [msgspec.json.encode(self)])


def read_receipt(folder: Path) -> Receipt:
    path = folder / _FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Receipt)
    except FileNotFoundError:
        return Receipt()
    except OSError as error:
        raise DiskError(f"Cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamageError(path, str(error)) from error
