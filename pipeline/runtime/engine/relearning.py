"""Learning a shard's stored rows again, when its checkpoint is lost. No stored score changes."""

from collections import deque
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.config import GolemConfig
from pipeline.learning.journal_progress import Places
from pipeline.runtime.engine.shard_model import ShardModel
from storage import Batch, Store
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, RecordKind
from storage.types.entries import Journalled
from storage.types.schema import conform, numbers
from storage.types.selection import LARGEST, Selection
from storage.write.compactor import as_records


def relearned(store: Store, shard: int, config: GolemConfig, places: Places) -> dict[str, bytes]:
    """Give a checkpoint. Entries act from their places among the rows, and last if they have none.

    Requests to compact or prune are not carried out again.
    """
    snapshot, checkpoint = store.open_shards()[shard].snapshot(), dict[str, bytes]()
    signals = snapshot.collect("signals", ["chain_id", "timestamp", "signals"], Selection())
    end, entries = snapshot.head.next_seq, store.journal.read()
    known = np.array([*places, (LARGEST, end)], np.int64)
    seqs = known[known[:, 0].searchsorted([each.number for each in entries]), 1].clip(max=end)
    # Chains learn nothing from each other, so each goes through the journal with its own model.
    chains = sorted({*snapshot.head.chains, *signals["chain_id"].to_pylist()})
    for batches in [_batches(snapshot, each, signals) for each in chains] or [iter(())]:
        model = ShardModel(store, config, {})
        _replay(model, batches, deque(zip(entries, seqs.tolist(), strict=True)))
        checkpoint |= model.snapshot()
    return checkpoint


def _replay(
    model: ShardModel, batches: Iterator[Batch], due: deque[tuple[Journalled, int]]
) -> None:
    """Apply each entry just before the first row with its seq or a later one."""
    for batch in batches:
        seqs = numbers(batch.transactions["seq"]) if len(batch.transactions) else np.empty(0)
        start = 0
        while due and (row := int(seqs.searchsorted(due[0][1]))) < len(seqs):
            if (stop := int(batch.tx_offsets.searchsorted(row, "right")) - 1) > start:
                model.learn_again(batch.slice(start, stop))
                start = stop
            model.apply(*due.popleft())
        model.learn_again(batch.slice(start, len(batch.records)))
    while due:
        model.apply(*due.popleft())


def stored_batches(snapshot: Snapshot, selection: Selection) -> Iterator[Batch]:
    """Yield whole rows in the order of their arrival, each under a record of its own."""
    for rows in snapshot.read("transactions", snapshot.columns("transactions"), selection):
        yield as_records(snapshot.with_children(rows))


def _batches(snapshot: Snapshot, chain_id: int, signals: pa.Table) -> Iterator[Batch]:
    """Put each of a producer's signals before the first row that arrived after it.

    Signals and whole blocks share one numbering. Loose rows have only their times to go by.
    """
    signals = signals.filter(numbers(signals["chain_id"]) == chain_id)
    blocks = snapshot.collect("blocks", ["block_number"], Selection(chain_id=chain_id))
    for batch in stored_batches(snapshot, Selection(chain_id=chain_id)):
        places = pc.index_in(batch.records["block_number"], blocks["block_number"].combine_chunks())
        arrivals, times = numbers(blocks["seq"].take(places)), numbers(batch.records["timestamp"])
        told = zip(numbers(signals["seq"]), numbers(signals["timestamp"], LARGEST), strict=True)
        before: list[int] = []
        for seq, time in told:
            later = np.where(arrivals >= 0, arrivals > seq, times > time)
            if not later.any():
                break
            before.append(max([int(later.argmax()), *before[-1:]]))
        count = len(arrivals)
        order = np.insert(np.arange(count), before, count + np.arange(len(before)))
        yield Batch.concat([batch, _told(signals[: len(before)])]).take(order) if before else batch
        signals = signals[len(before) :]
    if len(signals):
        yield _told(signals)


def _told(signals: pa.Table) -> Batch:
    records = signals.append_column("kind", [np.full(len(signals), RecordKind.SIGNALS, np.uint8)])
    records = records.append_column("tx_count", [np.zeros(len(signals), np.int32)])
    return Batch(conform(records, RECORD_SCHEMA), Batch.empty().transactions)
