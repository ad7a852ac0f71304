"""One run of the follower, from the first call to the last commit."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from pipeline.core.config.rpc import RpcConfig
from pipeline.sources.node.connection import Connection, StoppedError
from pipeline.sources.node.delivery import Ledger
from pipeline.sources.node.follower import Follower
from pipeline.sources.node.progress import CursorFile
from pipeline.sources.node.results import Followed
from pipeline.sources.node.sinks import Sink


def follow_node(
    config: RpcConfig,
    open_sink: Callable[[], AbstractContextManager[Sink]],
    data_dir: Path,
    span: tuple[int | None, int | None],
    stop: threading.Event,
    on_progress: Callable[[Followed], None],
) -> Followed:
    ledger = None
    with suppress(StoppedError), Connection(config, stop) as connection:
        # First, so that a wrong URL leaves nothing behind.
        chain_id = connection.insist(connection.blocks.chain_id)
        with open_sink() as sink:
            file = CursorFile(data_dir / "follow" / f"{chain_id}-{sink.name}.json")
            with file.locked():
                connection.on_idle = sink.idle
                ledger = Ledger(chain_id, sink, file, on_progress)
                Follower(connection, ledger, config).run(*span)
    return ledger.report if ledger else Followed()
