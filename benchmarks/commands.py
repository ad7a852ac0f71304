"""Run `golem` as a user does, and measure the process."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Run:
    seconds: float
    stdout: str
    peak_anonymous_bytes: int


def golem(store: Path, *args: object, watch_memory: bool = False) -> Run:
    return run([sys.executable, "-m", "pipeline", "--data-dir", store, *args], watch_memory)


def run(command: list[object], watch_memory: bool = False) -> Run:
    peak = 0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=out, stderr=errors) as process:
            while watch_memory and process.poll() is None:
                peak = max(peak, _anonymous_bytes(process.pid))
                time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - started
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} exited with {process.returncode}: {errors.read()}")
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
