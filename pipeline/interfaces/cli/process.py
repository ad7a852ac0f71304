"""Settings for a process that is Golem's alone. A program that imports Golem keeps its own."""

import gc
import os
import sys

_ENVIRONMENT = {
    # Golem's matrices are small, and idle BLAS threads spin on the cores that ingest needs.
    "OPENBLAS_NUM_THREADS": "1",
    # One allocator, so that what decoding frees is there for archiving.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
# glibc's M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX. By default it hands each batch's
# buffers back to the kernel, which must then zero them for the next.
_MALLOC_OPTIONS = {-1: 64 << 20, -3: 32 << 20, -8: 1}
# A thread that returns from a kernel waits this long for the GIL; the default is 5 ms.
_SWITCH_SECONDS = 0.0005
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def tune() -> None:
    """Call this before importing numpy or pyarrow."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if "CS_GNU_LIBC_VERSION" in os.confstr_names:
        import ctypes

        for option, size in _MALLOC_OPTIONS.items():
            getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)(option, size)
