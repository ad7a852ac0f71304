"""Deciding what a batch adds to a shard, before anything is scored or written.

The outcome is that of admitting the records one by one. So that it can be worked out on whole
columns, an admission ends before any record that would undo an earlier one of the same batch.
A transaction that contradicts its stored row becomes a reject, and the rest of its record goes on.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files.heights import HeightPlan, Reorg, plan_heights
from storage.files.keys import Keys, note_key
from storage.files.tokens import news_of_tokens
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, Batch, Indices, RecordKind, table_of
from storage.types.ranges import Mask
from storage.types.schema import HEADER_FACTS, numbers
from storage.types.selection import Selection
from storage.types.values import Counts
from storage.write.headers import contradicting_headers
from storage.write.matching import Arrivals, Matches, inherited_scores, match, merge_facts
from storage.write.orphans import ORPHAN_COLUMNS, Orphans
from storage.write.waiting_traces import Changes


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the commit must do besides appending the rows."""

    basis: tuple[int, int]  # the state that it was made for
    heights: HeightPlan
    keys: Keys
    returning: Mask  # the rows whose transactions were stored before
    inherited: pa.Table | None  # score columns of the rows that are not fresh
    superseded: pa.Table  # chain_id and seq
    duplicates: Indices  # pairs of seqs of one transaction: the row shown, and the one hidden
    orphaned: pa.Table | None
    orphans: Orphans
    # For each record of `rows`:
    origins: Indices  # its place in the batch
    shown: Mask  # whether it becomes a row of `blocks`, `rejects`, `signals` or `tokens`
    note_keys: Keys  # 0 unless it is a reject or signals
    sizes: Indices  # its transactions, repeats included
    waiting: Changes = field(default_factory=dict)  # to the traces that wait


@dataclass(frozen=True)
class Admission:
    """What the first `consumed` records of a batch add to the shard."""

    consumed: int
    rows: Batch  # repeats dropped and facts merged; the batch itself if all of it is new
    fresh: Mask  # the transactions to score and learn; the others keep their earlier scores
    counts: Counts
    plan: Plan


def basis_of(snapshot: Snapshot) -> tuple[int, int]:
    chains = snapshot.head.chains.values()
    return snapshot.head.next_frame, sum(chain.transactions + chain.blocks for chain in chains)


def admit(snapshot: Snapshot, orphans: Orphans, batch: Batch) -> Admission:
    arrivals = Arrivals.of(batch)
    with snapshot.shard.hot.read() as entries:
        heights = plan_heights(entries, arrivals.batch.records)
    arrivals = arrivals.cut(heights.stop)
    is_plain = not (heights.reorg or heights.stale)
    blocks = np.count_nonzero(numbers(arrivals.batch.records["kind"]) == RecordKind.BLOCK)
    repeats_a_block = blocks > len(heights.headers) - len(heights.enriched)
    if (
        is_plain
        and repeats_a_block
        and (faults := contradicting_headers(snapshot, arrivals.batch.records))
    ):
        return _admit_without_headers(snapshot, orphans, arrivals.batch, heights, faults)
    return _admit(snapshot, orphans, arrivals, heights, np.diff(arrivals.batch.tx_offsets))


def _admit_without_headers(
    snapshot: Snapshot, orphans: Orphans, batch: Batch, heights: HeightPlan, faults: dict[int, str]
) -> Admission:
    """Blank the contradicting headers, and add a reject for each. Their transactions go on."""
    faulty, records = np.array(list(faults)), batch.records
    hashes = records["block_hash"].take(faulty).to_pylist()
    rejects = rejects_of(batch, faulty, list(faults.values()), hashes)
    is_faulty = np.isin(np.arange(len(records)), faulty)
    for name in set(HEADER_FACTS) - {"block_hash"}:
        blanked = pc.if_else(is_faulty, None, records[name])
        records = records.set_column(records.schema.get_field_index(name), name, blanked)
    with snapshot.shard.hot.read() as entries:
        replanned = plan_heights(entries, records)
    # These records must stay one commit. Where they could not, the stored facts still win.
    if replanned.stop < heights.stop:
        records, replanned = batch.records, heights
    whole = Batch.concat([replace(batch, records=records), rejects])
    replanned = replace(replanned, stop=len(whole.records))
    admission = _admit(snapshot, orphans, Arrivals.of(whole), replanned, np.diff(whole.tx_offsets))
    return replace(admission, consumed=heights.stop)


def _admit(
    snapshot: Snapshot, orphans: Orphans, arrivals: Arrivals, heights: HeightPlan, sizes: Indices
) -> Admission:
    if heights.stale:
        return _refuse_stale(snapshot, orphans, arrivals, heights.stale)
    orphaned = _orphaned_by(snapshot, heights.reorg) if heights.reorg else None
    remembered, leaving = orphans, np.empty(0, np.int64)
    if orphaned is not None and orphaned.num_rows:
        orphans, leaving = orphans.plus(orphaned), numbers(orphaned["seq"])
    matches = match(snapshot, orphans, arrivals, leaving)
    if matches.faults:
        return _admit_the_rest(snapshot, remembered, arrivals.batch, heights, matches.faults)

    keep, same = matches.keep, matches.same[matches.keep]
    rows = _merge_headers(snapshot, arrivals.batch, heights).filter_transactions(keep)
    if (same >= 0).any():
        is_new_block = np.isin(np.arange(len(sizes)), [*heights.headers.keys() - heights.enriched])
        rows = merge_facts(snapshot, rows, same, np.repeat(is_new_block, np.diff(rows.tx_offsets)))
    with snapshot.shard.hot.read() as entries:
        tokens = news_of_tokens(entries, arrivals.batch.records)
    note_keys = _new_note_keys(snapshot, rows.records)
    shown = note_keys != 0
    shown[[*heights.headers, *tokens]] = True
    useful = shown | (np.diff(rows.tx_offsets) > 0)
    useful |= numbers(rows.records["kind"]) == RecordKind.TRACE
    useful[list(heights.changers)] = True
    useful[:1] |= bool(leaving.size)
    if not useful.all():
        rows = replace(rows, records=rows.records.filter(useful))

    again = int((matches.earlier[keep] >= 0).sum())
    counts = Counts(
        new=len(same) - again,
        repeated=len(keep) - len(same),
        superseded=again,
        orphaned=len(leaving),
        blocks=len(heights.headers) - len(heights.enriched),
        rejected=int((numbers(arrivals.batch.records["kind"]) == RecordKind.REJECT).sum()),
    )
    chains = numbers(rows.transactions["chain_id"])
    returning = (matches.earlier >= 0) | (matches.orphan >= 0)
    returning[matches.twins[matches.yields, 0]] = False  # its alert stays with the row shown
    plan = Plan(
        basis=basis_of(snapshot),
        heights=heights,
        keys=arrivals.keys[keep],
        returning=returning[keep],
        inherited=inherited_scores(snapshot, orphans, matches),
        superseded=pa.table({"chain_id": chains[same >= 0], "seq": same[same >= 0]}),
        duplicates=_shown_and_hidden(matches, snapshot.head.next_seq),
        orphaned=orphaned if leaving.size else None,
        orphans=orphans,
        origins=np.flatnonzero(useful),
        shown=shown[useful],
        note_keys=note_keys[useful],
        sizes=sizes[useful],
    )
    return Admission(heights.stop, rows, matches.fresh[keep], counts, plan)


def _admit_the_rest(
    snapshot: Snapshot, orphans: Orphans, batch: Batch, heights: HeightPlan, faults: dict[int, str]
) -> Admission:
    """Take the contradicting transactions out, and put a reject after the record of each."""
    faulty = np.array(sorted(faults))
    owners = batch.tx_offsets.searchsorted(faulty, side="right") - 1
    causes = [faults[row] for row in faulty.tolist()]
    rejects = rejects_of(batch, owners, causes, batch.transactions["hash"].take(faulty).to_pylist())
    rest = batch.filter_transactions(~np.isin(np.arange(len(batch.transactions)), faulty))
    # A loose record with nothing left must not claim its height.
    emptied = (numbers(rest.records["kind"]) == RecordKind.LOOSE) & (np.diff(rest.tx_offsets) == 0)
    places = np.append(np.arange(len(emptied)), owners + (heights.stop if heights.reorg else 0))
    order = np.argsort(places, kind="stable")
    order = order[~np.append(emptied, np.zeros(len(owners), np.bool_))[order]]
    rest = Batch.concat([rest, rejects]).take(order)
    sizes = np.append(np.diff(batch.tx_offsets), np.zeros_like(owners))[order]
    with snapshot.shard.hot.read() as entries:
        # A reorg is planned alone, but these rejects must be in its commit.
        replanned = replace(plan_heights(entries, rest.records), stop=len(order))
    admission = _admit(snapshot, orphans, Arrivals.of(rest), replanned, sizes)
    return replace(admission, consumed=heights.stop)


def rejects_of(batch: Batch, records: Indices, causes: list[str], excerpts: list[str]) -> Batch:
    """Make a reject that points to where each of these records came from."""
    columns = {
        "kind": np.full(len(records), RecordKind.REJECT, np.uint8),
        "tx_count": np.zeros(len(records), np.int32),
        "source": batch.records["source"].take(records),
        "line": batch.records["line"].take(records),
        "cause": causes,
        "excerpt": excerpts,
    }
    return replace(Batch.empty(), records=table_of(columns, RECORD_SCHEMA))


def _shown_and_hidden(matches: Matches, next_seq: int) -> Indices:
    places, stored = matches.twins.T
    pairs = np.column_stack([next_seq + np.cumsum(matches.keep)[places] - 1, stored])
    return np.where(matches.yields[:, None], pairs[:, ::-1], pairs)


def _orphaned_by(snapshot: Snapshot, reorg: Reorg) -> pa.Table:
    columns = [*ORPHAN_COLUMNS, *snapshot.signals, "block_number", "block_hash"]
    selection = Selection(chain_id=reorg.chain_id, blocks=reorg.blocks)
    rows = snapshot.collect("transactions", columns, selection)
    if reorg.block_hash:
        # A loose transaction that names no block is not known to be in the replaced one.
        rows = rows.filter(rows["block_hash"].is_valid())
    return rows.drop_columns("block_hash")


def _merge_headers(snapshot: Snapshot, batch: Batch, heights: HeightPlan) -> Batch:
    if not heights.enriched:
        return batch
    wanted = Selection(seqs=np.array(sorted(heights.enriched.values())))
    names = [name for name in HEADER_FACTS if name != "timestamp"]
    stored = {row["seq"]: row for row in snapshot.collect("blocks", names, wanted).to_pylist()}
    records = batch.records.to_pylist()
    for position, seq in heights.enriched.items():
        record, height = records[position], heights.changes[heights.headers[position]]
        record.update({name: stored[seq][name] for name in names if stored[seq][name] is not None})
        record["timestamp"] = height.timestamp if height else None
    return replace(batch, records=pa.Table.from_pylist(records, batch.records.schema))


def _new_note_keys(snapshot: Snapshot, records: pa.Table) -> Keys:
    """Key the rejects and signals that the shard does not hold yet; give the rest 0."""
    kinds = numbers(records["kind"])
    keys = np.zeros(len(kinds), np.uint64)
    notes = np.flatnonzero((kinds == RecordKind.REJECT) | (kinds == RecordKind.SIGNALS))
    if not notes.size:
        return keys
    names = ("chain_id", "timestamp", "signals", "source", "line", "cause", "excerpt")
    fields = zip(*(records[name].take(notes).to_pylist() for name in names), strict=True)
    # Timed signals are the same wherever they come from; anything else is known by its place.
    timed = (each[:3] if each[1] is not None and each[2] else each for each in fields)
    distinct, first = np.unique(np.array([note_key(*each) for each in timed], np.uint64), True)
    keys[notes[first]] = distinct
    keys[notes[first[snapshot.lookup(distinct)[0]]]] = 0
    return keys


def _refuse_stale(
    snapshot: Snapshot, orphans: Orphans, arrivals: Arrivals, canonical: str
) -> Admission:
    """Keep loose transactions of a rival block from replacing a whole block."""
    batch = arrivals.batch
    known = orphans.find(batch.transactions, arrivals.keys) >= 0
    known[snapshot.locate(batch.transactions["hash"], [], arrivals.keys)[0]] = True
    records = batch.records.to_pylist()
    owners = np.repeat(np.arange(len(records)), np.diff(batch.tx_offsets))
    rejects = [
        Batch.reject(
            source=records[owner]["source"] or "",
            line=records[owner]["line"],
            cause=f"a loose transaction of block {records[owner]['block_hash']} cannot replace "
            f"the whole block {canonical} at height {records[owner]['block_number']}",
            excerpt=batch.transactions["hash"][row].as_py(),
        )
        for row, owner in enumerate(owners.tolist())
        if not known[row]
    ]
    refusal = admit(snapshot, orphans, Batch.concat(rejects))
    counts = refusal.counts + Counts(repeated=int(known.sum()))
    return replace(refusal, consumed=len(records), counts=counts)
