"""Hands blocks, traces, tokens, gaps and retractions to a sink, and then saves the progress."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Protocol

import msgspec
import numpy as np

from pipeline.evm.chains import Chains
from pipeline.sources.files.lines import Problem, as_rejects
from pipeline.sources.node.progress import ProgressFile, joined, without
from pipeline.sources.node.results import Followed
from pipeline.sources.node.shapes import Fetched
from pipeline.sources.records import decode_lines, decode_objects
from storage import Batch, Gap
from storage.types.batch import RecordKind
from storage.types.values import Token

END = 2**62
_SOURCE = "node"  # not its URL, which may hold a key
_MOST_NAMED = 10_000

_log = logging.getLogger(__name__)


class Sink(Protocol):
    name: str  # tells its progress file from another destination's

    def deliver(self, batch: Batch) -> dict[int, str]:
        """Make a batch safe. Give the line and cause of each record that was refused."""

    def record_gap(self, gap: Gap) -> None: ...

    def highest_blocks(self, chain_id: int, count: int) -> dict[int, str]:
        """Give the hashes of the highest blocks that it is known to hold, by height."""

    def known_tokens(self, chain_id: int, addresses: Collection[str]) -> Collection[str]:
        """Give those that need not be asked for their symbol. Another thread calls this."""

    def idle(self) -> None: ...


class Delivery:
    def __init__(
        self,
        chain_id: int,
        sink: Sink,
        file: ProgressFile,
        on_report: Callable[[Followed], None],
        *,
        traces: bool,
        chains: Chains,
    ) -> None:
        self.chain_id, self.sink, self._file = chain_id, sink, file
        self._on_report, self._traces, self._chains = on_report, traces, chains
        self.progress = file.load()
        self.report = Followed(chain_id=chain_id)
        self._named: set[tuple[int, str]] = set()  # malformed traces, which are asked for again

    def deliver(self, blocks: Mapping[int, Fetched]) -> dict[int, str]:
        """Make the blocks safe. Give the cause for each height that could not be taken."""
        if not blocks:
            return {}
        records = {height: b.traced_record() for height, b in blocks.items() if b.record}
        refused, untraced = self._send(records) if records else ({}, set())
        self._reject_traces((h, cause) for h, b in blocks.items() for cause in b.bad_traces)
        # Its traces may be what made a block too large.
        if bare := {height: blocks[height].record for height in refused if blocks[height].traces}:
            refused = {h: cause for h, cause in refused.items() if h not in bare}
            refused |= self._send(bare)[0]
        taken = {height: block for height, block in blocks.items() if height not in refused}
        self.progress.deliver({height: block.header.hash for height, block in taken.items()})
        for height, block in taken.items():
            for own in block.unreceipted:
                _log.warning("block %d has no receipt for %s, so its logs are unknown", height, own)
        if self._traces:
            owed = [(height, height) for height in taken if height in untraced or height in bare]
            self.progress.untraced = joined(self.progress.untraced + owed)
        self._save(
            blocks=self.report.blocks + len(taken.keys() & records),
            transactions=self.report.transactions + sum(len(b.hashes) for b in taken.values()),
        )
        return refused

    def _send(self, lines: Mapping[int, bytes]) -> tuple[dict[int, str], set[int]]:
        """Give the causes of the blocks that were refused, and the heights that lack a trace."""
        batch, causes = self._decoded(list(lines.values()), list(lines))
        heights = batch.records["line"].to_numpy()
        self._reject_traces((height, cause) for height, cause in causes if height in heights)
        refused = {
            height: f"the node gave a block that is malformed: {cause}"
            for height, cause in causes
            if height not in heights
        }
        if heights.size:
            refused |= self.sink.deliver(batch)
        owners = heights.repeat(batch.records["tx_count"].to_numpy())
        lacking = batch.transactions["call_count"].is_null().to_numpy(zero_copy_only=False)
        return refused, set(owners[lacking].tolist())

    def _reject_traces(self, causes: Iterable[tuple[int, str]]) -> None:
        """They go in a batch of their own, so that none is taken for a refusal of its block."""
        fresh = [cause for cause in causes if cause not in self._named]
        if not fresh:
            return
        self._named = {*fresh, *(self._named if len(self._named) < _MOST_NAMED else ())}
        _log.warning("block %d has a trace that is malformed: %s", *fresh[0])
        self.sink.deliver(as_rejects(_SOURCE, [Problem(h, cause, "") for h, cause in fresh]))

    def _decoded(
        self, lines: list[bytes], numbers: list[int]
    ) -> tuple[Batch, list[tuple[int, str]]]:
        """Give the sound records, and the number and cause of each reject."""
        batch = decode_lines(
            lines, source=_SOURCE, chain_id=self.chain_id, line_numbers=numbers, chains=self._chains
        )
        is_reject = batch.records["kind"].to_numpy() == RecordKind.REJECT
        causes = [(r["line"], r["cause"]) for r in batch.records.filter(is_reject).to_pylist()]
        return batch.take(np.flatnonzero(~is_reject)) if causes else batch, causes

    def deliver_traces(self, blocks: Iterable[Fetched]) -> None:
        """Complete blocks that were delivered before, unless a reorg has replaced them."""
        lines, heights, whole = [], [], set()
        for block in blocks:
            height, own = block.header.height, block.header.hash
            self._reject_traces((height, cause) for cause in block.bad_traces)
            is_owed = any(first <= height <= last for first, last in self.progress.untraced)
            if is_owed and self.progress.hashes.get(height, own) == own and any(block.traces):
                records = _trace_records(block)
                lines += records
                heights += [height] * len(records)
                whole |= {height} if all(block.traces) else set()
        if lines:
            batch, rejects = self._decoded(lines, heights)
            self._reject_traces(rejects)
            causes = dict(rejects)
            causes |= self.sink.deliver(batch) if batch.records.num_rows else {}
            done = joined((height, height) for height in whole - set(causes))
            self.progress.untraced = without(self.progress.untraced, done)
            self._save()

    def deliver_tokens(self, tokens: Sequence[Token], unanswered: dict[str, int]) -> None:
        """What is unanswered is saved with the next blocks, so a crash loses none of it."""
        self.progress.unnamed = unanswered
        if tokens:
            lines = [msgspec.json.encode({"token": token}) for token in tokens]
            self.sink.deliver(decode_lines(lines, source=_SOURCE, chain_id=self.chain_id))
            self._save()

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

    def tell(self, **changes: int | str | None) -> None:
        last_block = self.progress.done[-1][1] if self.progress.done else None
        self.report = msgspec.structs.replace(
            self.report,
            untraced_blocks=sum(b - a + 1 for a, b in self.progress.untraced),
            last_block=last_block,
            gaps=tuple(self.progress.set_aside),
            **changes,
        )
        self._on_report(self.report)


def _trace_records(block: Fetched) -> list[bytes]:
    place = {"blockNumber": block.header.number, "blockHash": block.header.hash}
    return [
        msgspec.json.encode(
            {
                "trace": msgspec.Raw(frame),
                "transactionHash": own,
                "transactionIndex": hex(index),
                **place,
            }
        )
        for index, (own, frame) in enumerate(zip(block.hashes, block.traces, strict=True))
        if frame
    ]


def named_blocks(first: int, last: int) -> str:
    return f"block {first}" if first == last else f"blocks {first} to {last}"
