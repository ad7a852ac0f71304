"""A place for compiled kernels where numba finds none, and would refuse to import them."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_VARIABLE = "NUMBA_CACHE_DIR"


def _is_writable(folder: Path) -> bool:
    """Tell whether a folder can be written to, or made."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))  # noqa: PTH110
    return os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()


def provide_kernel_cache() -> None:
    """Fall back on the temporary folder. Call this before numba is imported."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    usual = [os.environ.get(_VARIABLE), Path(__file__).parent / "__pycache__", f"{home}/numba"]
    if any(_is_writable(Path(each).absolute()) for each in usual if each):
        return
    import tempfile

    with suppress(OSError):  # with nowhere to write, commands that only read must still start
        folder = Path(tempfile.gettempdir(), f"golem-kernels-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        # Numba runs what it finds there, so nobody else may have been able to write it.
        own = found.st_uid == os.getuid() and stat.S_ISDIR(found.st_mode)
        os.environ[_VARIABLE] = (
            str(folder) if own and not found.st_mode & 0o077 else tempfile.mkdtemp()
        )
