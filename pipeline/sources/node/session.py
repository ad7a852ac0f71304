"""One run of the follower, from the first call to the last commit."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from pipeline.core.config.rpc import RpcConfig
from pipeline.sources.node.connection import Connection, StoppedError
from pipeline.sources.node.delivery import Delivery
from pipeline.sources.node.follower import Follower
from pipeline.sources.node.progress import ProgressFile
from pipeline.sources.node.results import Followed
from pipeline.sources.node.sinks import Sink


def follow_node(
    config: RpcConfig,
    open_sink: Callable[[ExitStack], Sink],
    data_dir: Path,
    span: tuple[int | None, int | None],
    stop: threading.Event,
    on_report: Callable[[Followed], None],
) -> Followed:
    delivery = None
    with suppress(StoppedError), Connection(config, stop) as connection, ExitStack() as opened:
        # First, so that a wrong URL leaves nothing behind.
        chain_id = connection.insist(connection.blocks.chain_id)
        sink = open_sink(opened)
        file = ProgressFile(data_dir / "follow" / f"{chain_id}-{sink.name}.json")
        with file.locked():
            connection.on_idle = sink.idle
            delivery = Delivery(chain_id, sink, file, on_report)
            Follower(connection, delivery, config).run(*span)
    return delivery.report if delivery else Followed()
