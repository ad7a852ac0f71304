"""Side-by-side timing on one core."""

import importlib
import time
from collections.abc import Callable, Mapping
from types import ModuleType


def peer(name: str, package: str) -> ModuleType | None:
    """Import a library that only the benchmarks need, or say that its row is skipped."""
    try:
        return importlib.import_module(name)
    except ImportError:
        print(f"skipped: {package} is not installed (pip install -e '.[bench]')")
        return None


def best_seconds(work: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Take each job's best time. Jobs take turns, so that a busy moment costs them all alike."""
    best = dict.fromkeys(work, float("inf"))
    for _ in range(rounds):
        for name, job in work.items():
            started = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - started)
    return best
