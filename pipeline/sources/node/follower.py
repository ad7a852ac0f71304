"""Backfill, then follow the head: in order, through reorgs, and with no hole left unsaid."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UnavailableError, UsageError
from pipeline.evm.chains import Chains
from pipeline.sources.limits import BATCH_TRANSACTIONS
from pipeline.sources.node.blocks import Blocks
from pipeline.sources.node.connection import Connection, StoppedError
from pipeline.sources.node.delivery import END, Delivery, Sink
from pipeline.sources.node.extras import Extras
from pipeline.sources.node.failures import Failure
from pipeline.sources.node.progress import MAX_REORG_DEPTH, ProgressFile, heights_in, without
from pipeline.sources.node.reorgs import first_orphan
from pipeline.sources.node.results import Followed
from pipeline.sources.node.shapes import BlockHeader, Fetched

Outcomes = Mapping[int, Fetched | Failure]

# Further than this, a backfill costs enough that the user should ask for it.
_UNASKED_BACKFILL = 10_000
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 512
_WINDOW_BYTES = 32 << 20
_WINDOW_SECONDS = 5  # under `rps`
_MAX_GAPS_IN_A_ROW = 200
_MAX_REORGS_IN_A_ROW = 20

_log = logging.getLogger(__name__)


def follow_node(
    config: RpcConfig,
    chains: Chains,
    open_sink: Callable[[ExitStack], Sink],
    data_dir: Path,
    span: tuple[int | None, int | None],
    stop: threading.Event,
    on_report: Callable[[Followed], None],
) -> Followed:
    """Run a follower, from the first call to the last commit."""
    delivery = None
    with suppress(StoppedError), Connection(config, stop) as connection, ExitStack() as opened:
        # First, so that a wrong URL leaves nothing behind.
        chain_id = connection.chain_id = connection.insist(Blocks.chain_id)
        sink = open_sink(opened)
        file = ProgressFile.of(data_dir, chain_id, sink.name)
        with file.locked():
            delivery = Delivery(
                chain_id, sink, file, on_report, traces=config.traces, chains=chains
            )
            Follower(connection, delivery, config).run(*span)
    return delivery.report if delivery else Followed()


class Follower:
    def __init__(self, connection: Connection, delivery: Delivery, config: RpcConfig) -> None:
        self._connection, self._config = connection, config
        self._delivery, self._progress = delivery, delivery.progress
        self._extras = Extras(connection, delivery, config)
        self._first, self._last = 0, END
        self._head_height = 0
        self._window = _FEWEST_BLOCKS
        self._ahead: tuple[list[int], Future[dict[int, Fetched | Failure]]] | None = None
        self._gaps_from, self._gaps_tried, self._gaps_due = 0, -1, 0.0
        self._gaps_in_a_row = self._reorgs_in_a_row = 0
        self._highest, self._doubted, self._is_behind = self._progress.top, -1, False
        self._passed_on: Counter[int] = Counter()  # to other nodes, by the height that failed
        connection.top = self._top
        # With nothing delivered, there is nothing that a node could differ from.
        connection.node.is_trusted |= not self._progress.hashes

    def run(self, first: int | None, last: int | None) -> None:
        """Return when every block up to `last` is delivered or set aside; with None, never."""
        head = self._head()
        self._last, self._gaps_from = END if last is None else last, first or 0
        self._first = self._start() if first is None else first
        if self._first > head.height + 1:
            _log.warning("waiting for block %d; the node is at %d", self._first, head.height)
        self._extras.begin(first or 0, self._last)
        self._connection.on_idle = self._idle
        while True:
            self._retry_gaps_when_due()
            if self._next_heights():
                while (heights := self._next_heights()) and self._advance(heights):
                    self._retry_gaps_when_due()
                    if self._connection.review():
                        break
            elif self._check_top(head):
                pass
            elif self._progress.undone(self._first, self._last):
                self._reorgs_in_a_row = 0
                self._connection.sleep(self._config.poll_seconds)
            elif self._retry_all_gaps():
                self._extras.finish()
                return
            self._connection.review()
            head = self._head()

    def _top(self) -> dict[int, str]:
        return dict(sorted(self._progress.hashes.items())[-1:])

    def _idle(self) -> None:
        self._delivery.sink.idle()
        self._extras.tend()

    def _head(self) -> BlockHeader:
        head = self._connection.insist(Blocks.head)
        self._head_height = head.height
        self._delivery.tell(head_block=head.height)
        return head

    @property
    def _end(self) -> int:
        return min(self._head_height - self._config.confirmations, self._last)

    def _start(self) -> int:
        """Choose where to begin, when the user has not said."""
        if self._progress.top < 0:
            held = self._delivery.sink.highest_blocks(self._delivery.chain_id, MAX_REORG_DEPTH)
            if self._end - max(held, default=0) > _UNASKED_BACKFILL:
                if self._end == self._last:
                    raise UsageError("nothing was followed before, so --to needs --from")
                _log.warning("starting at the head, block %d; --from backfills", self._end)
                return self._end
            self._progress.deliver(held)
        return self._progress.top + 1

    def _next_heights(self, after: int = -1) -> list[int]:
        return heights_in(
            self._progress.undone(max(self._first, after + 1), self._end), self._window
        )

    def _fetch(self, heights: list[int], retries: int) -> Future[dict[int, Fetched | Failure]]:
        return self._connection.start(self._extras.fetch(heights, retries))

    def _advance(self, heights: list[int]) -> bool:
        """Deliver a window of blocks while the next is fetched. False if it was cut short."""
        ahead, self._ahead = self._ahead, None
        heights, future = ahead or (heights, self._fetch(heights, self._config.retries))
        outcomes = self._connection.result(future)
        self._resize(outcomes)
        later = self._next_heights(after=heights[-1])
        self._ahead = (later, self._fetch(later, self._config.retries)) if later else None
        if not self._settle(outcomes):
            self._drop_ahead()
            return False
        for outcome in outcomes.values():
            self._gaps_in_a_row = self._gaps_in_a_row + 1 if isinstance(outcome, Failure) else 0
        if isinstance(outcome, Failure) and self._gaps_in_a_row >= _MAX_GAPS_IN_A_ROW:
            raise UnavailableError(
                f"the node failed to give {self._gaps_in_a_row} blocks in a row, up to block "
                f"{heights[-1]}: {outcome.cause}. Use another node, or a later --from"
            )
        return True

    def _drop_ahead(self) -> None:
        if self._ahead:
            self._ahead[1].cancel()
        self._ahead = None

    def _resize(self, outcomes: Outcomes) -> None:
        """Aim at a batch of the engine's size, within bounds on memory and on the wait."""
        blocks = [outcome for outcome in outcomes.values() if isinstance(outcome, Fetched)]
        fullness = max(
            sum(len(block.hashes) for block in blocks) / BATCH_TRANSACTIONS,
            sum(len(block.traced_record()) for block in blocks) / _WINDOW_BYTES,
            0.5,
        )
        paced = _WINDOW_SECONDS * (self._config.rps or _MOST_BLOCKS) / (2 + self._config.traces)
        self._window = max(int(min(len(outcomes) / fullness, _MOST_BLOCKS, paced)), _FEWEST_BLOCKS)

    def _settle(self, outcomes: Outcomes) -> bool:
        """Deliver or set aside each block in turn. False if some were left for another try."""
        outages = self._connection.outages
        if any(isinstance(outcome, Failure) for outcome in outcomes.values()):
            self._head()
        was_down = self._connection.outages > outages or self._pass_on(outcomes)
        blocks: dict[int, Fetched] = {}
        causes: dict[int, str] = {}
        stranger = None
        for height, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                # Neither an outage nor a chain that has shrunk is the fault of this block.
                if was_down or height > self._head_height:
                    break
                causes[height] = outcome.cause
            elif self._follows_on(outcome.header, blocks):
                blocks[height] = outcome
            else:
                stranger = height
                break
        self._extras.tend()  # so that the tokens are known when their blocks are scored
        self._delivery.set_aside(causes | self._delivery.deliver(blocks))
        if self._progress.top > self._highest:
            self._highest, self._reorgs_in_a_row = self._progress.top, 0
        if stranger is not None:
            self._settle_stranger(stranger)
        return len(blocks) + len(causes) == len(outcomes)

    def _pass_on(self, outcomes: Outcomes) -> bool:
        """Give each other node a chance at a block, before it is set aside."""
        for height, outcome in outcomes.items():
            if isinstance(outcome, Fetched):
                self._passed_on.pop(height, None)
            elif self._passed_on[height] < len(self._connection.nodes) - 1:
                self._passed_on.update(h for h, o in outcomes.items() if isinstance(o, Failure))
                return self._connection.fail_over(outcome.cause, height=height)
        return False

    def _follows_on(self, header: BlockHeader, pending: Mapping[int, Fetched]) -> bool:
        below = header.height - 1
        parent = (
            pending[below].header.hash if below in pending else self._progress.hashes.get(below)
        )
        return None in (parent, header.parent_hash) or parent == header.parent_hash

    def _settle_stranger(self, height: int) -> None:
        """A block is not the child of the one below: either that is an orphan, or this is."""
        # Far below the head no chain is shorter, and blocks are simply replaced.
        is_top = height > self._progress.top and self._head_height - height < MAX_REORG_DEPTH
        if self._walk_back(height - 1, END if is_top else height - 1):
            return
        if self._doubted == height:
            self._delivery.set_aside({height: "its parent hash is not the hash of the block below"})
        self._doubted = height

    def _check_top(self, head: BlockHeader) -> bool:
        """Look for a reorg that brings no higher block; say whether there was one."""
        top = max(self._progress.hashes, default=-1)
        if head.height < top and not self._is_behind:
            _log.warning("the node is at block %d, behind block %d", head.height, top)
        self._is_behind = head.height < top
        # A lower head on the same chain is a node that lags, and no reason to drop anything.
        return self._progress.hashes.get(head.height) != head.hash and self._walk_back(
            head.height, END if head.height - top < MAX_REORG_DEPTH else top
        )

    def _walk_back(self, start: int, last: int) -> bool:
        switches = self._connection.switches
        try:
            first = first_orphan(self._progress, start, self._hashes_at)
        except UnavailableError:
            if not self._connection.fail_over("it is on another chain"):
                raise
            first = None
        if self._connection.switches > switches or (first is not None and self._is_fork(first)):
            self._drop_ahead()
            return True
        if first is None:
            return False
        self._reorgs_in_a_row += 1
        if self._reorgs_in_a_row > _MAX_REORGS_IN_A_ROW:
            raise UnavailableError(
                f"the node keeps changing its mind about block {first}; "
                "it may be several nodes that disagree. Use another, or --confirmations"
            )
        self._drop_ahead()
        self._delivery.take_back(first, last)
        self._first = min(self._first, first)
        return True

    def _is_fork(self, first: int) -> bool:
        """It is no reorg while a node that has come as far still has the blocks delivered."""
        cause = f"its chain differs from block {first}"
        if self._connection.fail_over(cause, height=self._head_height):
            return True
        if not self._connection.node.is_trusted:
            raise UnavailableError(
                f"the first node does not answer, and node {self._connection.node.number} differs "
                f"from block {first}. Nothing was changed. To take its word, give it first"
            )
        return False

    def _hashes_at(self, heights: Sequence[int]) -> dict[int, str]:
        return self._connection.insist(lambda blocks: blocks.hashes(heights))

    def _retry_gaps_when_due(self) -> None:
        """Try the blocks set aside, in turn, until a window of them fails."""
        if time.monotonic() < self._gaps_due:
            return
        heights = self._gaps_above(self._gaps_tried) or self._gaps_above(-1)
        while heights:
            self._gaps_tried = heights[-1]
            heights = self._gaps_above(heights[-1]) if self._retry(heights) else []
        self._gaps_due = time.monotonic() + self._config.gap_retry_seconds

    def _retry_all_gaps(self) -> bool:
        """Give each a last try, and say whether that leaves nothing to do."""
        heights = self._gaps_above(-1)
        while heights:
            self._retry(heights)
            heights = self._gaps_above(heights[-1])
        return not self._progress.undone(self._first, self._last)

    def _gaps_above(self, height: int) -> list[int]:
        outside = [(-1, max(self._gaps_from - 1, height)), (self._end + 1, END)]
        return heights_in(without(self._progress.set_aside, outside), self._window)

    def _retry(self, heights: list[int]) -> bool:
        before = self._delivery.report.blocks
        self._settle(self._connection.result(self._fetch(heights, 0)))
        return self._delivery.report.blocks > before
