"""The time from a block's appearing at a node to its first message from a monitor, under `follow`.

The node and the destination are on loopback, and the follower polls at its default pace.
"""

import random
import statistics
import tempfile
import time
from contextlib import closing
from typing import Any

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.sources.simulated import SimulatedChain
from tests.pipeline.runtime.notify.support import Inbox
from tests.pipeline.sources.node.following import running
from tests.pipeline.sources.node.provider import Provider

HISTORY, BLOCKS = 40, 25


def last_sender(record: dict[str, Any]) -> str:
    return str(record["block"]["transactions"][-1]["from"])


def main() -> None:
    chain = SimulatedChain(first_timestamp=int(time.time()) - 3600)
    history = list(chain.blocks(HISTORY))
    live = list(chain.blocks(BLOCKS))
    appeared, pauses = {}, random.Random(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Inbox()) as inbox,
        closing(Provider(history)) as node,
    ):
        monitors = [
            {"name": str(number), "addresses": [last_sender(record)], "min_score": 1e-9}
            for number, record in enumerate(live)
        ]
        config = load_config(flags={"notify.ops.url": inbox.apprise_url, "monitors": monitors})
        with running(Grimoire(folder, config=config), node.url, from_block=HISTORY) as wait:
            for height, record in enumerate(live, HISTORY + 1):
                wait(lambda done, height=height: done.last_block == height - 1)
                time.sleep(pauses.uniform(0, config.rpc.poll_seconds))  # blocks keep no step
                appeared[height] = time.time()
                node.records.append(record)
            wait(lambda done: done.last_block == HISTORY + BLOCKS)
    first: dict[int, float] = {}
    for title, at in zip(inbox.titles, inbox.tries, strict=True):
        first.setdefault(int(title.split()[-1]), at)
    seconds = [first[height] - at for height, at in appeared.items() if height in first]
    print(
        f"block to message, over {len(seconds)} blocks that alerted, with a poll every "
        f"{config.rpc.poll_seconds:g} s: median {statistics.median(seconds):.2f} s, "
        f"slowest {max(seconds):.2f} s"
    )
