"""Run `golem` as a user does, and measure the process."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# `make bench` names an environment without the peers: pyarrow imports pandas if it finds it.
PYTHON = os.environ.get("BENCH_PYTHON", sys.executable)

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Run:
    seconds: float
    stdout: str
    peak_anonymous_bytes: int


def command(store: Path, *args: object) -> list[str]:
    return [PYTHON, "-m", "pipeline", "--data-dir", str(store), *map(str, args)]


def golem(store: Path, *args: object, watch_memory: bool = False) -> Run:
    return run(command(store, *args), watch_memory)


def run(words: list[str], watch_memory: bool = False) -> Run:
    peak = 0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        with subprocess.Popen(words, stdout=out, stderr=errors) as process:
            while watch_memory and process.poll() is None:
                peak = max(peak, _anonymous_bytes(process.pid))
                time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - started
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{words} exited with {process.returncode}: {errors.read()}")
        return Run(seconds, out.read(), peak)


def _anonymous_bytes(pid: int) -> int:
    """Mapped files are left out: the system can drop their pages at will. Linux only."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon"))


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())
