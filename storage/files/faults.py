"""Named crash points: the steps between which a process may die without harm."""

from collections.abc import Callable

CRASH_POINTS = (
    "commit.log_written",
    "commit.log_synced",
    "commit.checkpoint_written",
    "commit.committed",
    "archive.files_written",
    "archive.committed",
    "archive.published",
    "merge.files_written",
    "merge.committed",
    "merge.published",
    "keys.files_written",
    "keys.committed",
    "keys.published",
    "prune.chosen",
    "prune.committed",
    "file.written",
    "file.synced",
    "file.renamed",
)

_hook: Callable[[str], None] | None = None


def arm(hook: Callable[[str], None] | None) -> None:
    """Have `hook` called with the name of each crash point that this process passes."""
    global _hook
    _hook = hook


def crash_point(name: str) -> None:
    if _hook is not None:
        _hook(name)
