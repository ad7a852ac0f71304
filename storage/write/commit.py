"""Turning an admission into stored rows, and into changes of the manifest."""

import time
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files.alerts import AlertChanges
from storage.files.heights import get_height, highest_block, put_height
from storage.files.keys import NO_ROW, Keys, Pairs, pairs_of
from storage.files.manifest import Blob, ChainTotals, Head, Segment
from storage.files.policy import newest_time
from storage.files.tokens import get_token, put_token, tokens_in
from storage.read.duplicates import make_supersessions, supersessions_of, update_supersessions
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, TRANSACTION_SCHEMA, Batch, Indices, RecordKind
from storage.types.ranges import Ranges
from storage.types.schema import (
    FINGERPRINTS,
    OF_ALERT,
    SCORES,
    TRANSACTION_FACTS,
    conform,
    facts_of,
    numbers,
    overlaid,
    schema_of,
    signal_columns,
)
from storage.types.values import Alert
from storage.write.admission import Admission, Plan
from storage.write.manifest_writer import Edit

_PLACE = ("chain_id", "hash", "block_number", "block_hash", "block_time")


def checked_columns(table: pa.Table | None, schema: pa.Schema, rows: int) -> pa.Table:
    """Refuse a caller's table that has the wrong length or lacks a column."""
    if not rows and (table is None or not table.num_rows):
        return schema.empty_table()
    if table is None or table.num_rows != rows or not {*schema.names} <= {*table.schema.names}:
        got = "nothing" if table is None else f"{table.num_rows} rows of {table.schema.names}"
        raise ValueError(f"need {rows} rows of {schema.names}, got {got}")
    return conform(table, schema)


def checked_attached(rows: Batch, attached: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    """Give the attached columns their stored types; refuse unknown ones and wrong lengths."""
    return {
        name: checked_columns(given, schema_of(name, given.schema.names), len(getattr(rows, name)))
        for name, given in attached.items()
    }


def _all_scores(admission: Admission, scores: pa.Table | None) -> pa.Table:
    signals = signal_columns(scores.schema.names) if scores is not None else ()
    schema = schema_of("transactions", [*SCORES.names, *signals])
    for name in OF_ALERT:
        if scores is not None and name not in scores.schema.names:
            scores = scores.append_column(name, pa.nulls(len(scores), pa.string()))
    scores = checked_columns(scores, schema, int(admission.fresh.sum()))
    if scores["score"].null_count or np.isnan(numbers(scores["score"])).any():
        raise ValueError("a score must be a number, not null or NaN")
    if admission.plan.inherited is None:
        return scores
    both = pa.concat_tables([scores, admission.plan.inherited], promote_options="default")
    return both.take(np.argsort(np.argsort(~admission.fresh, kind="stable")))


def _selectors(transactions: pa.Table) -> pa.ChunkedArray:
    start = pc.binary_slice(transactions["input"].cast(pa.binary()), 0, 10)
    is_call = pc.and_(pc.equal(pc.binary_length(start), 10), transactions["to_address"].is_valid())
    return pc.if_else(is_call, start, None).cast(pa.string())


def stored_rows(
    head: Head,
    admission: Admission,
    fingerprints: pa.Table | None,
    scores: pa.Table | None,
    attached: pa.Table | None,
) -> tuple[Batch, Pairs]:
    """Number the rows and join all their columns; also give their keys."""
    rows, plan = admission.rows, admission.plan
    transactions = conform(rows.transactions, TRANSACTION_SCHEMA)
    if attached is not None:
        transactions = overlaid(transactions, attached)
    seqs = head.next_seq + np.arange(transactions.num_rows)
    columns = {"seq": seqs, "fresh": admission.fresh, "selector": _selectors(transactions)}
    columns["facts"] = facts_of(transactions, TRANSACTION_FACTS)
    fingerprints = checked_columns(fingerprints, FINGERPRINTS, len(seqs))
    for table in (transactions, fingerprints, _all_scores(admission, scores)):
        columns.update(zip(table.schema.names, table.columns, strict=True))

    records = conform(rows.records, RECORD_SCHEMA)
    record_seqs = head.next_record + np.cumsum(plan.shown) - 1
    records = records.append_column("seq", pa.array(record_seqs, mask=~plan.shown))
    records = records.append_column("key", pa.array(plan.note_keys))
    records = records.append_column("transaction_count", pa.array(plan.sizes, pa.int32()))
    keys = frame_keys(plan.keys, seqs, plan.note_keys)
    return Batch(records, pa.table(columns), *rows.children), keys


def frame_keys(keys: Keys, seqs: Indices, note_keys: Keys) -> Pairs:
    notes = note_keys[note_keys != 0]
    return np.concatenate([pairs_of(keys, seqs), pairs_of(notes, np.full(len(notes), NO_ROW))])


def open_segment(head: Head, number: int) -> Segment:
    """Give the segment that takes the next frame, starting one under `number` if need be."""
    if not head.segments or head.segments[-1].sealed_at is not None:
        segment = Segment(
            number=number,
            first_frame=head.next_frame,
            first_seq=head.next_seq,
            opened_at=time.time(),
        )
        head.segments.append(segment)
    return head.segments[-1]


def apply_removals(edit: Edit, plan: Plan, snapshot: Snapshot, alerting: AlertChanges) -> None:
    """Mark as dead what the admission orphans or supersedes."""
    if plan.superseded.num_rows:
        edit.mark_rows_dead(plan.superseded)
    if plan.orphaned is not None:
        edit.mark_rows_dead(plan.orphaned)
        alerting.withdraw(plan.orphaned)
        before, after = supersessions_of(snapshot.catalog), supersessions_of(edit.catalog)
        freed = np.setdiff1d(before[before[:, 2] == edit.shard, 3], after[:, 3])
        alerting.follow(snapshot.fetch(np.setdiff1d(freed, numbers(plan.orphaned["seq"])), _PLACE))
    if plan.heights.reorg or plan.heights.enriched:
        dead: dict[int, list[int]] = {}
        for place, height in plan.heights.changes.items():
            held = get_height(edit.entries, place)
            if held and held.seq is not None and (height is None or height.seq != held.seq):
                dead.setdefault(place[0], []).append(held.seq)
        for chain_id, seqs in dead.items():
            edit.mark_dead(chain_id, Ranges.of(np.array(seqs)), ("blocks",))


def apply_heights(edit: Edit, plan: Plan, rows: Batch) -> None:
    changes = dict(plan.heights.changes)
    seqs = dict(zip(plan.origins.tolist(), numbers(rows.records["seq"]).tolist(), strict=True))
    for record, place in plan.heights.headers.items():
        if height := changes[place]:
            changes[place] = msgspec.structs.replace(height, seq=seqs[record])
    for place, height in changes.items():
        put_height(edit.entries, place, height)
    reorg = plan.heights.reorg
    if reorg and changes and (top := highest_block(edit.entries, reorg.chain_id)):
        edit.head.chains.setdefault(reorg.chain_id, ChainTotals()).timestamp = top[1].timestamp


def apply_tokens(edit: Edit, rows: Batch) -> None:
    """Let each token's record replace the one before it."""
    replaced: dict[int, list[int]] = {}
    for position, chain_id, token in tokens_in(rows.records):
        if (seq := rows.records["seq"][position].as_py()) is not None:
            if held := get_token(edit.entries, chain_id, token.address):
                replaced.setdefault(chain_id, []).append(held[0])
            put_token(edit.entries, chain_id, seq, token)
    for chain_id, seqs in replaced.items():
        edit.mark_dead(chain_id, Ranges.of(np.array(seqs)), ("tokens",))


def apply_returns(
    edit: Edit, plan: Plan, rows: Batch, alerting: AlertChanges, in_peers: Indices, stamp: int
) -> None:
    """Let transactions that were stored before hide their duplicates and keep their alerts."""
    shown, hidden = plan.duplicates.T
    own = make_supersessions(shown, stamp, edit.shard, hidden)
    if len(own) or len(in_peers):
        update_supersessions(edit.catalog, edit.shard, np.concatenate([own, in_peers]), Ranges())
    if plan.returning.any():
        alerting.follow(rows.transactions.select(_PLACE).filter(plan.returning))


def apply_frame(head: Head, segment_number: int, rows: Batch, size: int) -> None:
    """Move the log's end, and the counts with it."""
    segment = open_segment(head, segment_number)
    kinds, chains = numbers(rows.records["kind"]), numbers(rows.records["chain_id"])
    shown, times = numbers(rows.records["seq"]) >= 0, numbers(rows.records["timestamp"])
    mined = (kinds == RecordKind.BLOCK) | (kinds == RecordKind.LOOSE)
    for chain_id in sorted(set(chains[mined].tolist())):
        own, chain = mined & (chains == chain_id), head.chains.setdefault(chain_id, ChainTotals())
        chain.transactions += int(np.diff(rows.tx_offsets)[own].sum())
        chain.blocks += int((own & shown).sum())
        if known := times[own & (times >= 0)].tolist():
            chain.timestamp = newest_time([chain.timestamp, *known])
            known += segment.times.get(chain_id, ())
            segment.times[chain_id] = (min(known), max(known))
    head.rejects += int((shown & (kinds == RecordKind.REJECT)).sum())
    head.next_record += int(shown.sum())
    head.next_seq += rows.transactions.num_rows
    head.next_frame += 1
    head.logged_bytes += size
    segment.rows += rows.transactions.num_rows
    segment.frames += 1
    segment.end += size


def apply_state(
    edit: Edit,
    alerting: AlertChanges,
    alerts: Iterable[Alert],
    offsets: Mapping[str, int] | None,
    checkpoint: list[Blob] | None,
) -> None:
    for alert in alerts:
        alerting.raise_alert(alert)
    edit.head.offsets.update({name: int(offset) for name, offset in (offsets or {}).items()})
    if checkpoint:
        *edit.head.beneath, edit.head.checkpoint = checkpoint
        edit.head.checkpoint_frame, edit.head.preview = edit.head.next_frame, None
