"""Disks that fail. They cannot see LMDB's own writes, so its sync is taken on trust."""

import errno
import os
from pathlib import Path

from storage.files.disk import Disk


class VolatileDisk(Disk):
    """Knows which bytes and names have been synced, and so what a power cut would leave."""

    def __init__(self, root):
        self.root = root
        self.on_step = lambda: None
        self._bytes = {}  # by inode
        self._names = {}  # by folder: name -> inode
        self._held = []  # open files, so that no inode number is used twice

    def write(self, path, offset, chunks):
        super().write(path, offset, chunks)
        self._held.append(path.open("rb"))
        self.on_step()

    def sync(self, path):
        self.on_step()
        if path.is_dir():
            self._names[path] = {entry.name: entry.inode() for entry in os.scandir(path)}
        else:
            self._bytes[path.stat().st_ino] = path.read_bytes()
        self.on_step()

    def remove(self, path):
        super().remove(path)
        self.on_step()

    def close(self):
        for file in self._held:
            file.close()

    def after_power_cut(self, *, names_survive, folder=None):
        """Give the files as they would be: unsynced bytes lost, and unsynced names perhaps."""
        folder, files = folder or self.root, {}
        present = {entry.name: entry.inode() for entry in os.scandir(folder)}
        for name, inode in (present if names_survive else self._names.get(folder, {})).items():
            path = Path(folder, name)
            if path.is_dir():
                files |= self.after_power_cut(names_survive=names_survive, folder=path)
            elif name.endswith(".mdb"):
                files[path.relative_to(self.root)] = path.read_bytes()
            elif not name.endswith("lock"):
                files[path.relative_to(self.root)] = self._bytes.get(inode, b"")
        return files


class FillingDisk(Disk):
    """Takes `room` writes, then half of one, and none after that."""

    def __init__(self, room):
        self.room = room

    def write(self, path, offset, chunks):
        data = b"".join(chunks)
        self.room -= 1
        if self.room < 0 and data:
            super().write(path, offset, [data[: len(data) // 2]])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        super().write(path, offset, [data])
