"""Learning a shard's stored rows again, when its checkpoint is lost. No stored score changes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.config import GolemConfig
from pipeline.runtime.engine.shard_model import ShardModel
from storage import Batch, Store
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, RecordKind
from storage.types.schema import conform, numbers
from storage.types.selection import LARGEST, Selection
from storage.write.compactor import as_records


def relearned(store: Store, shard: int, config: GolemConfig) -> dict[str, bytes]:
    """Give a checkpoint. Where the journal's entries fell among the rows is lost with the old one,
    so they come last; requests to compact or prune are not carried out again.
    """
    model, snapshot = ShardModel(store, config, {}), store.open_shards()[shard].snapshot()
    signals = snapshot.collect("signals", ["chain_id", "timestamp", "signals"], Selection())
    for chain_id in sorted({*snapshot.head.chains, *signals["chain_id"].to_pylist()}):
        own = signals.filter(numbers(signals["chain_id"]) == chain_id)
        for batch in _batches(snapshot, chain_id, own):
            model.learn_again(batch)
    for each in store.journal.read():
        model.apply(each, snapshot.head.next_seq)
    return model.snapshot()


def stored_batches(snapshot: Snapshot, selection: Selection) -> Iterator[Batch]:
    """Yield whole rows in the order of their arrival, each under a record of its own."""
    for rows in snapshot.read("transactions", snapshot.columns("transactions"), selection):
        yield as_records(snapshot.with_children(rows))


def _batches(snapshot: Snapshot, chain_id: int, signals: pa.Table) -> Iterator[Batch]:
    """Put each of a producer's signals before the first row that arrived after it.

    Signals and whole blocks share one numbering. Loose rows have only their times to go by.
    """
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
