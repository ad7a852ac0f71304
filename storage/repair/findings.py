"""What a repair tells, and where it puts the files that it takes out of the store."""

import shutil
import time
from collections import defaultdict
from pathlib import Path

import msgspec

from storage.files.disk import Disk, writing


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """One damaged file: what was made anew, and what could not be."""

    path: str
    problem: str
    rebuilt: str | None = None
    lost: str | None = None


class Workshop:
    def __init__(self, root: Path, disk: Disk) -> None:
        self.root = root
        self.disk = disk
        self.findings: list[Finding] = []
        # By chain, the heights that may lack rows now, with both ends of each span included.
        self.lost_heights: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        self.aside = root / "set-aside" / f"{stamp}.{time.time_ns() % 10**9:09}"

    def note(
        self, path: Path, problem: str, *, rebuilt: str | None = None, lost: str | None = None
    ) -> None:
        self.findings.append(Finding(path=str(path), problem=problem, rebuilt=rebuilt, lost=lost))

    def set_aside(self, path: Path, *, copy: bool = False) -> None:
        if path.exists():
            target = self.aside / path.relative_to(self.root)
            self.disk.make_folder(target.parent)
            with writing(target):
                if copy:
                    shutil.copyfile(path, target)
                    self.disk.sync(target)
                else:
                    shutil.move(path, target)
                self.disk.sync(target.parent)
