"""Following a node, into the store or into Kafka."""

import hashlib
import logging
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import msgspec

from pipeline.core.errors import UsageError
from pipeline.core.taint import Secret
from pipeline.interfaces.verbs.access import Access
from pipeline.sources.node.progress import STORE
from pipeline.sources.node.results import Followed
from storage import Batch, Gap
from storage.types.errors import BacklogError, BucketError

if TYPE_CHECKING:
    from pipeline.runtime.notify.vigil import NodeProbe

_RETRY_SECONDS = 1

_log = logging.getLogger(__name__)


def follow(
    access: Access,
    url: str | Sequence[str] | None = None,
    *,
    from_block: int | None = None,
    to_block: int | None = None,
    kafka: bool = False,
    traces: bool | None = None,
    stop: threading.Event | None = None,
    on_progress: Callable[[Followed], None] | None = None,
) -> Followed:
    """Read a node's blocks into the store, or into Kafka, resuming where the last run stopped.

    It returns after `to_block`, or once `stop` is set. `url` and `traces` default to the
    settings in `[rpc]`. Of several URLs, the later ones stand in for the first.
    """
    from pipeline.evm.chains import Chains
    from pipeline.runtime.notify.vigil import NodeProbe
    from pipeline.sources.node.follower import follow_node

    for height in (from_block, to_block):
        if height is not None and not (isinstance(height, int) and 0 <= height < 2**62):
            raise UsageError(f"a block number is a whole number of 0 or more, not {height!r}")
    if from_block is not None and to_block is not None and from_block > to_block:
        raise UsageError(f"the first block, {from_block}, is above the last, {to_block}")
    config = access.config.rpc
    if traces is not None:
        config = msgspec.structs.replace(config, traces=traces)
    if url is not None:
        first, *others = map(Secret, [url] if isinstance(url, str) else url or [""])
        config = msgspec.structs.replace(config, url=first, fallback_urls=tuple(others))
    probe = NodeProbe(config.confirmations, from_block or 0)
    chains, stop = Chains(access.config.names.chains), stop or threading.Event()

    def open_sink(opened: ExitStack) -> "StoreSink | KafkaSink":
        sink = KafkaSink(access, opened) if kafka else StoreSink(access, opened, stop, probe)
        if to_block is None:  # a backfill is behind by design, and proves no watch alive
            sink.post.keep_vigil(probe)
        return sink

    def report(done: Followed) -> None:
        probe.see(chains[done.chain_id or 0].name, done.head_block, done.last_block, done.gaps)
        if on_progress:
            on_progress(done)

    span = from_block, to_block
    return follow_node(config, chains, open_sink, access.store.path, span, stop, report)


class _Sink:
    def __init__(self, access: Access) -> None:
        from pipeline.evm.names import Names

        self._store, self._listed = access.store, Names(access.config)

    def known_tokens(self, chain_id: int, addresses: Collection[str]) -> Collection[str]:
        listed = [address for address in addresses if self._listed.token(chain_id, address)]
        chain = self._listed.chain(chain_id)
        coin = (*chain.coin_loggers, *chain.coin_tokens, *chain.fee_logs)
        with suppress(BucketError):  # the node is then asked again
            listed += self._store.tokens(chain_id, addresses)
        return [*listed, *coin]


class StoreSink(_Sink):
    name = STORE

    def __init__(
        self, access: Access, opened: ExitStack, stop: threading.Event, probe: "NodeProbe"
    ) -> None:
        from pipeline.runtime.drivers.embedded import Engine

        super().__init__(access)
        self._store = access.writable_store()
        self._engine = opened.enter_context(Engine(self._store, access.config, access.toolbox))
        self.post, self._stop, self._probe = self._engine.post, stop, probe

    def deliver(self, batch: Batch) -> dict[int, str]:
        try:
            self._engine.process(batch)
        except BacklogError as error:
            _log.warning("waiting for the bucket. %s", error)
            with self._probe.held_up():
                self._insist(batch)
        return {}

    def _insist(self, batch: Batch) -> None:
        """Whatever part of the batch is stored already counts as a repeat."""
        from pipeline.sources.node.connection import StoppedError

        while not self._stop.wait(_RETRY_SECONDS):
            self.idle()
            with suppress(BacklogError):
                self._engine.process(batch)
                return
        raise StoppedError

    def record_gap(self, gap: Gap) -> None:
        self._store.record_gap(gap)

    def highest_blocks(self, chain_id: int, count: int) -> dict[int, str]:
        head = self._store.heads().get(chain_id)
        if head is None or head.block_number is None:
            return {}
        first = max(head.block_number - count + 1, 0)
        return self._store.block_hashes(chain_id, first, head.block_number)

    def idle(self) -> None:
        self._engine.apply_entries()


class KafkaSink(_Sink):
    def __init__(self, access: Access, opened: ExitStack) -> None:
        from pipeline.runtime.notify.post import Post
        from pipeline.stream.sender import Sender

        super().__init__(access)
        config = access.config.kafka
        self.post = opened.enter_context(Post(access.config))
        self._sender = opened.enter_context(Sender(config))
        destination = f"{config.brokers} {config.prefix}".encode()
        self.name = f"kafka-{hashlib.sha256(destination).hexdigest()[:8]}"

    def deliver(self, batch: Batch) -> dict[int, str]:
        rejects = self._sender.send_batch(batch)
        self._sender.flush()
        return {reject.line: reject.cause for reject in rejects if reject.line is not None}

    def record_gap(self, gap: Gap) -> None:
        # The workers' store may be elsewhere; it then shows the hole without its cause.
        if self._store.exists:
            self._store.record_gap(gap)

    def highest_blocks(self, chain_id: int, count: int) -> dict[int, str]:
        return {}

    def idle(self) -> None:
        """Journal entries are the workers' to apply."""
