"""Compile the scoring kernels on a second core, while a first run compiles those that read.

numba compiles on one thread, and keeps its results on disk for other processes to find.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from pipeline.core.config import GolemConfig
from pipeline.evm.facts import text
from pipeline.evm.facts.columns import Facts
from pipeline.learning.protocols.protocols import Protocols
from pipeline.learning.triage.triage import Triage
from storage.types.batch import TRANSACTION_SCHEMA, Batch

_ROW = {
    "chain_id": 1,
    "block_number": 1,
    "block_time": 1_700_000_000_000,
    "tx_index": 0,
    "hash": "0x" + "11" * 32,
    "from_address": "0x" + "22" * 20,
    "to_address": "0x" + "33" * 20,
    "input": "0x12345678",
    "value": "1",
    "log_count": 0,
}


def is_first_run() -> bool:
    """Tell whether the kernels have yet to be compiled, by using a small one."""
    misses = text.address_keys.stats.cache_misses.total()
    text.addresses(pa.chunked_array([], pa.string()))
    return bool(text.address_keys.stats.cache_misses.total() > misses)


@contextmanager
def rehearsing() -> Iterator[None]:
    """If the other process fails, this one compiles all that it needs."""
    if (os.cpu_count() or 1) < 2:
        yield
        return
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as other:
        try:
            yield
        finally:
            other.kill()


def rehearse() -> None:
    """Score one row, from the last stage backwards, so as to meet the first run on its way."""
    batch = replace(Batch.empty(), transactions=pa.Table.from_pylist([_ROW], TRANSACTION_SCHEMA))
    facts, triage = Facts.of(batch), Triage(GolemConfig(), 1)
    triage.severities(facts, triage.score(facts, facts.callee), facts.off_head)
    Protocols(GolemConfig(), 1).assign(facts)


if __name__ == "__main__":
    gc.disable()
    rehearse()
