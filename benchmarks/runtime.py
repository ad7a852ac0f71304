"""What the runtime adds to an ingest, as a share of the engine's own time in the same run."""

import tempfile
import time
from collections.abc import Callable
from typing import Any

from pipeline.core import load_config
from pipeline.interfaces.tools.toolbox import Toolbox
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.runtime.engine.stores import open_store
from pipeline.runtime.runtime import Runtime
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain

BATCHES, BLOCKS = 12, 25


def main() -> None:
    chain = SimulatedChain(seed=1, transactions_per_block=160)
    first, *batches = (
        decode_objects(list(chain.blocks(BLOCKS)), source="") for _ in range(BATCHES)
    )
    spent = []

    def timed(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def call(argument: Any) -> Any:
            started = time.thread_time()
            result = method(argument)
            spent.append(time.thread_time() - started)
            return result

        return call

    with tempfile.TemporaryDirectory() as folder:
        config = load_config(flags={"store.data_dir": folder, "extensions.discover": False})
        store = open_store(config, create=True)
        runtime = Runtime(config, store, Toolbox)
        for name in ("extra_signals", "committed"):
            setattr(runtime, name, timed(getattr(runtime, name)))
        with ShardEngine(store, 0, config, runtime) as engine:
            engine.process(first)  # loads the kernels
            spent.clear()
            started = time.thread_time()
            for batch in batches:
                engine.process(batch)
            total, own = time.thread_time() - started, sum(spent)
    rows = batches[0].transactions.num_rows
    print(f"Runtime with no extensions: {1000 * own / len(batches):.2f} ms a batch of {rows:,},")
    print(f"{own / total:.1%} of the engine thread's processor time")
