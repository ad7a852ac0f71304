"""Hands blocks, gaps and retractions to a sink, and then saves the progress."""

import logging
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Protocol

import msgspec
import numpy as np

from pipeline.sources.node.blocks import Fetched
from pipeline.sources.node.progress import ProgressFile, joined
from pipeline.sources.node.results import Followed
from pipeline.sources.records import decode_lines, decode_objects
from storage import Batch, Gap
from storage.types.batch import RecordKind

END = 2**62
_SOURCE = "node"  # not its URL, which may hold a key

_log = logging.getLogger(__name__)


class Sink(Protocol):
    name: str  # tells its progress file from another destination's

    def deliver(self, batch: Batch) -> dict[int, str]:
        """Make a batch safe. Give the line and cause of each record that was refused."""

    def record_gap(self, gap: Gap) -> None: ...

    def highest_blocks(self, chain_id: int, count: int) -> dict[int, str]:
        """Give the hashes of the highest blocks that it is known to hold, by height."""

    def idle(self) -> None: ...


class Delivery:
    def __init__(
        self, chain_id: int, sink: Sink, file: ProgressFile, on_report: Callable[[Followed], None]
    ) -> None:
        self.chain_id, self.sink, self._file = chain_id, sink, file
        self._on_report = on_report
        self.progress = file.load()
        self.report = Followed(chain_id=chain_id)

    def deliver(self, blocks: Mapping[int, Fetched]) -> dict[int, str]:
        """Make the blocks safe. Give the cause for each height that could not be taken."""
        if not blocks:
            return {}
        lines = [block.record for block in blocks.values()]
        batch = decode_lines(lines, source=_SOURCE, chain_id=self.chain_id, line_numbers=blocks)
        is_block = batch.records["kind"].to_numpy() == RecordKind.BLOCK
        refused = {
            record["line"]: f"the node gave a block that is malformed: {record['cause']}"
            for record in batch.records.filter(~is_block).to_pylist()
        }
        if is_block.any():
            refused |= self.sink.deliver(batch.take(np.flatnonzero(is_block)) if refused else batch)
        taken = {height: block for height, block in blocks.items() if height not in refused}
        self.progress.deliver({height: block.header.hash for height, block in taken.items()})
        self._save(
            blocks=self.report.blocks + len(taken),
            transactions=self.report.transactions + sum(b.transactions for b in taken.values()),
        )
        return refused

    def set_aside(self, causes: Mapping[int, str]) -> None:
        spans = self.progress.set_aside
        fresh = sorted(h for h in causes if not any(first <= h <= last for first, last in spans))
        for cause, heights in groupby(fresh, key=causes.__getitem__):
            for first, last in joined((height, height) for height in heights):
                gap = Gap(chain_id=self.chain_id, first_block=first, last_block=last, cause=cause)
                self.sink.record_gap(gap)
                _log.warning(
                    "%s set aside, to be tried again: %s", named_blocks(first, last), cause
                )
        if fresh:
            self.progress.set_aside = joined(spans + [(height, height) for height in fresh])
            self._save()

    def take_back(self, first: int, last: int) -> None:
        """Forget orphaned blocks, to fetch them again. Up to `END`, they are retracted too."""
        _log.warning("reorg: the chain has changed from block %d", first)
        if last == END:
            record = {"chain_id": self.chain_id, "retract_above": first - 1}
            self.sink.deliver(decode_objects([record], source=_SOURCE))
        self.progress.forget(first, last)
        self._save(reorgs=self.report.reorgs + 1)

    def _save(self, **changes: int) -> None:
        self._file.save(self.progress)
        self.tell(**changes)

    def tell(self, **changes: int) -> None:
        last_block = self.progress.done[-1][1] if self.progress.done else None
        self.report = msgspec.structs.replace(
            self.report, last_block=last_block, gaps=tuple(self.progress.set_aside), **changes
        )
        self._on_report(self.report)


def named_blocks(first: int, last: int) -> str:
    return f"block {first}" if first == last else f"blocks {first} to {last}"
