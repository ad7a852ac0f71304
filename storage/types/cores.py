"""How many threads a stage of work that needs no order may use."""

import os

# Each thread holds a piece of the input, and more would only wait for the one that scores.
_MOST_THREADS = 4


def spare_threads() -> int:
    """Give half the cores, since decoding and archiving run at once, and scoring beside them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(max((cores or 1) // 2, 1), _MOST_THREADS)
