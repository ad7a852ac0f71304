"""What a follower writes and holds, committing one block at a time for a week of chain time.

Blocks keep mainnet's size, because a commit's fixed cost would swamp smaller ones. Instead they
come seldom: 12,000 in the week, not 50,400. The warm window is widened to match, and the clocks
of previews and merging advance 12 s a block, so each block costs what it does on mainnet.
`python -m benchmarks.live_week 50400` runs the whole week. Linux only.
"""

import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import msgspec

from benchmarks.commands import disk_bytes
from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.runtime.engine import shard, upkeep
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain
from storage.files import policy

_WEEK, _MAINNET_BLOCK, _WARM_BLOCKS = 7 * 86_400, 12, 300


def _figure(file: str, name: str) -> int:
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def main(blocks: int = 12_000) -> None:
    seconds, done, memory = _WEEK // blocks, 0, []
    config = GolemConfig()
    window = msgspec.structs.replace(config.store, warm_seconds=_WARM_BLOCKS * seconds)
    config = msgspec.structs.replace(config, store=window)
    clock = SimpleNamespace(monotonic=lambda: done * _MAINNET_BLOCK, perf_counter=time.perf_counter)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(shard, "time", clock),
        patch.object(upkeep, "time", clock),
        patch.object(policy, "SETTLE_SECONDS", 0),
    ):
        golem = Grimoire(folder, config=config)
        with shard.ShardEngine(golem.store, 0, config, None) as engine:
            before = _figure("io", "wchar")
            for record in SimulatedChain(block_seconds=seconds).blocks(blocks):
                engine.process(decode_objects([record], source="live"))
                done += 1
                if done % (blocks // 7) == 0:
                    memory.append(_figure("status", "RssAnon") // 1024)
        written = _figure("io", "wchar") - before
        golem.compact()
        kept = disk_bytes(Path(folder))
    print(f"{blocks:,} commits wrote {written / kept:.1f} times the {kept / 1e6:.0f} MB kept")
    print("Anonymous memory at the end of each day, MB:", *memory)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
