"""Admitting a batch that has TRACE records, or that traces are waiting for.

The traces are resolved first, which leaves an ordinary batch: transactions with their calls,
stored rows to be completed, and rejects. What waits changes in the same commit.

With a spread, a trace that names no height waits in every shard of its chain. Once another shard
has its transaction, this one's copy is spare, and is dropped without a word.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files.heights import plan_heights
from storage.files.hot import Entries
from storage.files.keys import hash_keys
from storage.read.shard import Shard, Snapshot
from storage.types.batch import (
    RECORD_SCHEMA,
    TRANSACTION_SCHEMA,
    Batch,
    Indices,
    RecordKind,
    children_of,
    table_of,
)
from storage.types.schema import numbers
from storage.types.values import Counts
from storage.write import admission
from storage.write.admission import Admission, rejects_of
from storage.write.lone_traces import Fates, decide, is_spare
from storage.write.matching import Arrivals
from storage.write.orphans import Orphans
from storage.write.waiting_traces import Waiting, sender_keys, trace_keys

_NO_ROOM = "the trace was dropped to make room for newer ones: its transaction has not come"


def admit(
    snapshot: Snapshot, orphans: Orphans, batch: Batch, peers: Sequence[Shard] = ()
) -> Admission:
    is_trace = numbers(batch.records["kind"]) == RecordKind.TRACE
    with snapshot.shard.hot.read() as entries:
        waiting = Waiting.load(entries)
    elsewhere = [peer.snapshot() for peer in peers] if waiting.keys or is_trace.any() else []
    spare_keys = waiting.keys_in(elsewhere)
    if not (
        is_trace.any() or spare_keys.size or (waiting.keys and waiting.holding(_keys_of(batch)))
    ):
        return admission.admit(snapshot, orphans, batch)

    others = batch.take(np.flatnonzero(~is_trace)) if is_trace.any() else batch
    with snapshot.shard.hot.read() as entries:
        consumed, is_alone = _reach(entries, is_trace, others)
        new = batch.take(np.flatnonzero(is_trace[:consumed]))
        wanted = np.concatenate([_keys_of(others), trace_keys(new), spare_keys])
        bundles = {name: waiting.read(entries, name) for name in waiting.holding(wanted)}
    taken = others.slice(0, consumed - len(new.records))
    traces = Batch.concat([*bundles.values(), new])
    first_new = len(traces.records) - len(new.records)
    fates = decide(snapshot, traces, first_new, others.transactions, len(taken.transactions))
    if is_alone and fates.rejected:  # a reorg shares its commit with nothing, so these go first
        consumed, taken, is_alone = 0, others.slice(0, 0), False
        fates = Fates(waiting=[*fates.waiting, *fates.arriving.values()], rejected=fates.rejected)
    if spare_keys.size:
        spare = np.isin(trace_keys(traces), spare_keys) & is_spare(elsewhere, traces)
        fates.waiting = [place for place in fates.waiting if not spare[place]]
    with snapshot.shard.hot.read() as entries:
        dropped = _update(entries, waiting, bundles, traces, fates)
    dropped = [bundle.take(np.flatnonzero(~is_spare(elsewhere, bundle))) for bundle in dropped]

    parts = [_with_calls(taken, traces, fates.arriving)]
    if not is_alone:
        parts += [_completed(snapshot, traces, fates.stored), _rejects(traces, fates.rejected)]
        parts += [_rejects(b, dict.fromkeys(range(len(b.records)), _NO_ROOM)) for b in dropped]
        # With no rows, this record is what makes the commit happen.
        parts += [traces.slice(0, 1).filter_transactions(np.array([False]))] * bool(waiting.changes)
    result = admission.admit(snapshot, orphans, Batch.concat(parts).joined())
    counts = result.counts + Counts(attached=len(fates.arriving) + len(fates.stored))
    plan = replace(result.plan, waiting=waiting.changes)
    return replace(result, consumed=consumed, counts=counts, plan=plan)


def _keys_of(batch: Batch) -> np.ndarray:
    return np.concatenate([hash_keys(batch.transactions["hash"]), sender_keys(batch.transactions)])


def _reach(entries: Entries, is_trace: np.ndarray, others: Batch) -> tuple[int, bool]:
    """Count the records that one commit can take, and say whether they must have it alone."""
    heights = plan_heights(entries, Arrivals.of(others).batch.records)
    places = np.append(np.flatnonzero(~is_trace), len(is_trace))
    if not (heights.reorg or heights.stale):
        return int(places[heights.stop]), False
    if is_trace[0]:
        return int(places[0]), False
    return min(heights.stop, int(np.append(is_trace, True).argmax())), True


def _update(
    entries: Entries, waiting: Waiting, bundles: dict[bytes, Batch], traces: Batch, fates: Fates
) -> list[Batch]:
    """Keep only the traces that still wait; give those for which there is no room."""
    waits, start = np.zeros(len(traces.records), np.bool_), 0
    waits[fates.waiting] = True
    for name, bundle in bundles.items():
        own = waits[start : (start := start + len(bundle.records))]
        if not own.all():
            waiting.put(name, bundle.take(np.flatnonzero(own)))
    return waiting.add(entries, traces.take(start + np.flatnonzero(waits[start:])))


def _with_calls(batch: Batch, traces: Batch, chosen: dict[int, int]) -> Batch:
    """Give each chosen row the calls of its trace."""
    if not chosen:
        return batch
    rows = batch.transactions
    owners: Indices = np.arange(len(rows))
    owners[list(chosen)] = len(rows) + np.array(list(chosen.values()))
    offsets = np.concatenate([batch.call_offsets[:-1], len(batch.calls) + traces.call_offsets])
    calls = pa.concat_tables([batch.calls, traces.calls]).take(children_of(offsets, owners))
    counts = pa.chunked_array(
        [*rows["call_count"].chunks, *traces.transactions["call_count"].chunks]
    )
    position = rows.schema.get_field_index("call_count")
    rows = rows.set_column(position, "call_count", counts.take(owners))
    return replace(batch, transactions=rows, calls=calls)


def _completed(snapshot: Snapshot, traces: Batch, chosen: dict[int, int]) -> Batch:
    """Offer stored rows again with their calls. Admission merges in their logs and scores."""
    if not chosen:
        return Batch.empty()
    names = [name for name in TRANSACTION_SCHEMA.names if name != "log_count"]
    stored = snapshot.fetch(np.array(list(chosen)), names)
    records = {
        "kind": np.full(len(stored), RecordKind.LOOSE, np.uint8),
        "chain_id": stored["chain_id"],
        "block_number": stored["block_number"],
        "timestamp": pc.divide(stored["block_time"].cast(pa.int64()), 1000),
        "tx_count": np.ones(len(stored), np.int32),
    }
    rows = table_of({name: stored[name] for name in names}, TRANSACTION_SCHEMA)
    places = {row: chosen[seq] for row, seq in enumerate(stored["seq"].to_pylist())}
    return _with_calls(Batch(table_of(records, RECORD_SCHEMA), rows), traces, places)


def _rejects(traces: Batch, causes: dict[int, str]) -> Batch:
    places = np.array(sorted(causes), np.int64)
    rows = traces.transactions.select(["hash", "from_address"]).take(places).to_pylist()
    excerpts = [row["hash"] or f"a call from {row['from_address']}" for row in rows]
    return rejects_of(traces, places, [causes[place] for place in places.tolist()], excerpts)
