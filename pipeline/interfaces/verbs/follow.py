"""Following a node."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from pipeline.core.errors import UsageError
from pipeline.core.taint import Secret
from pipeline.interfaces.verbs.access import Access
from pipeline.sources.node.results import Followed

if TYPE_CHECKING:
    from pipeline.sources.node.sinks import Sink


def follow(
    access: Access,
    url: str | None = None,
    *,
    from_block: int | None = None,
    to_block: int | None = None,
    kafka: bool = False,
    stop: threading.Event | None = None,
    on_progress: Callable[[Followed], None] | None = None,
) -> Followed:
    """Read a node's blocks into the store, or into Kafka, resuming where the last run stopped.

    It returns after `to_block`, or once `stop` is set. `url` defaults to `rpc.url`.
    """
    from pipeline.sources.node.session import follow_node

    for height in (from_block, to_block):
        if height is not None and not (isinstance(height, int) and 0 <= height < 2**62):
            raise UsageError(f"a block number is a whole number of 0 or more, not {height!r}")
    if from_block is not None and to_block is not None and from_block > to_block:
        raise UsageError(f"the first block, {from_block}, is above the last, {to_block}")
    config = access.config.rpc
    return follow_node(
        config if url is None else msgspec.structs.replace(config, url=Secret(url)),
        partial(_kafka_sink if kafka else _store_sink, access),
        access.store.path,
        (from_block, to_block),
        stop or threading.Event(),
        on_progress or (lambda _: None),
    )


@contextmanager
def _store_sink(access: Access) -> Iterator["Sink"]:
    from pipeline.runtime.drivers.embedded import Engine
    from pipeline.sources.node.sinks import StoreSink

    store = access.writable_store()
    with Engine(store, access.config, access.toolbox) as engine:
        yield StoreSink(store, engine)


@contextmanager
def _kafka_sink(access: Access) -> Iterator["Sink"]:
    from pipeline.sources.node.sinks import KafkaSink
    from pipeline.stream.sender import Sender

    with Sender(access.config.kafka) as sender:
        yield KafkaSink(access.store, sender, access.config.kafka)
