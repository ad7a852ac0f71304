"""Comparing arriving transactions with each other and with the stored ones."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from storage.files.keys import Keys, hash_keys
from storage.read.duplicates import standing, warn_of_twins
from storage.read.shard import Snapshot
from storage.types.batch import CHILDREN, RECORD_SCHEMA, Batch, Indices, RecordKind, children_of
from storage.types.ranges import Mask
from storage.types.schema import (
    ATTACHED,
    KNOWS_OUTCOME,
    SCORES,
    TRANSACTION_FACTS,
    conform,
    facts_of,
    numbers,
    overlaid,
    signal_columns,
)
from storage.types.selection import Selection
from storage.write.contradictions import COMPARED, COMPARED_IN_LOGS, contradictions
from storage.write.orphans import Orphans

FactBits = NDArray[np.uint32]

_TRACED = np.uint32(1 << TRANSACTION_FACTS.index("call_count"))


@dataclass(frozen=True)
class Arrivals:
    """A batch, with what matching needs to know of each transaction."""

    batch: Batch
    keys: Keys
    facts: FactBits
    loose: Mask
    first: Mask  # False for one that merely repeats an earlier one of the batch
    faults: dict[int, str]  # why a row contradicts an earlier one of its own record

    @classmethod
    def of(cls, batch: Batch) -> "Arrivals":
        """Take records up to the first that tells otherwise of a transaction of the batch."""
        rows = batch.transactions
        keys, facts = hash_keys(rows["hash"]), facts_of(rows, TRANSACTION_FACTS)
        record = np.repeat(np.arange(batch.records.num_rows), np.diff(batch.tx_offsets))
        loose = (numbers(batch.records["kind"]) == RecordKind.LOOSE)[record]
        whole = cls(batch, keys, facts, loose, np.ones(len(keys), np.bool_), {})
        ordered = np.sort(keys)
        if not (ordered[1:] == ordered[:-1]).any():
            return whole
        earlier = _first_occurrences(rows)
        whole.first[:] = earlier == np.arange(len(keys))
        heights, logs = numbers(rows["block_number"]), numbers(rows["log_count"])
        other = facts ^ facts[earlier]
        differs = (other & (facts | ~_TRACED) != 0) | (loose[earlier] & ~loose)
        differs |= (heights != heights[earlier]) | (logs != logs[earlier])
        repeats = np.flatnonzero(~whole.first)
        whole.faults.update(contradictions(batch, repeats, batch, earlier[repeats]))
        differs[list(whole.faults)] = True
        differs &= record != record[earlier]
        return whole.cut(int(record[differs.argmax()])) if differs.any() else whole

    def cut(self, records: int) -> "Arrivals":
        batch = self.batch.slice(0, records)
        rows = slice(batch.transactions.num_rows)
        faults = {row: cause for row, cause in self.faults.items() if row < rows.stop}
        columns = (self.keys[rows], self.facts[rows], self.loose[rows], self.first[rows])
        return Arrivals(batch, *columns, faults)


def _first_occurrences(rows: pa.Table) -> Indices:
    hashes = rows["hash"].combine_chunks().dictionary_encode().indices.to_numpy()
    chains = np.unique(numbers(rows["chain_id"]), return_inverse=True)[1]
    _, first, group = np.unique(chains * len(hashes) + hashes, True, True)
    return first[group]


@dataclass(frozen=True)
class Matches:
    """For each arriving transaction, what the shard has of it. -1 stands for nothing."""

    keep: Mask
    fresh: Mask
    same: Indices  # the seq of its row at the same height
    earlier: Indices  # the seq whose scores it inherits
    orphan: Indices  # or else its place among the orphans
    twins: Indices  # pairs: a kept transaction, and the seq of its row at another height
    yields: Mask  # for each pair, whether the stored row is the one to show
    faults: dict[int, str]  # why a transaction must be rejected


def match(snapshot: Snapshot, orphans: Orphans, arrivals: Arrivals, leaving: Indices) -> Matches:
    """Decide the fate of each transaction, as if the rows `leaving` were gone already."""
    rows, facts = arrivals.batch.transactions, arrivals.facts
    asked, stored = snapshot.locate(rows["hash"], ["chain_id", "facts", *COMPARED], arrivals.keys)
    valid = numbers(stored["chain_id"]) == numbers(rows["chain_id"])[asked]
    valid &= ~np.isin(numbers(stored["seq"]), leaving)
    if not valid.all():
        asked, stored = asked[valid], stored.filter(valid)
    seqs, ranks = numbers(stored["seq"]), standing(stored)
    level = numbers(stored["block_number"]) == numbers(rows["block_number"])[asked]

    # The row at the same height counts if there is one, else the one that is shown.
    order = np.lexsort((seqs, ranks, level))
    same, earlier, held_logs = np.full((3, rows.num_rows), -1)
    held = np.zeros(rows.num_rows, np.uint32)
    earlier[asked[order]], held[asked[order]] = seqs[order], numbers(stored["facts"])[order]
    held_logs[asked[order]] = numbers(stored["log_count"])[order]
    same[asked[level]] = seqs[level]
    orphan = np.where(earlier < 0, orphans.find(rows, arrivals.keys), -1)
    held_logs[orphan >= 0] = numbers(orphans.rows["log_count"])[orphan[orphan >= 0]]

    # In another block a transaction may well have more logs; that is no news about this one.
    logs = numbers(rows["log_count"])
    brings_logs = (logs > held_logs) & ((same >= 0) | (held_logs <= 0))
    poorer = arrivals.loose & (held & ~facts & KNOWS_OUTCOME != 0)
    keep = arrivals.first & np.where(same >= 0, (facts & ~held != 0) | brings_logs, ~poorer)
    fresh = keep & (((earlier < 0) & (orphan < 0)) | brings_logs)
    faults = arrivals.faults | _faults(snapshot, arrivals.batch, asked, stored)

    own = standing(rows)
    own[asked[level]] = np.maximum(own[asked[level]], ranks[level])
    apart = ~level & keep[asked]
    if not faults and (mined_twice := apart & (same < 0)[asked]).any():
        warn_of_twins(rows.take(asked[mined_twice]), stored.filter(mined_twice))
    twins, yields = np.column_stack([asked, seqs])[apart], (ranks > own[asked])[apart]
    return Matches(keep, fresh, same, earlier, orphan, twins, yields, faults)


def _faults(snapshot: Snapshot, batch: Batch, asked: Indices, stored: pa.Table) -> dict[int, str]:
    """Compare each row `asked` with its row of `stored`."""
    if not asked.size:
        return {}
    # Logs are read only for rows that come with some.
    counts = np.where(
        numbers(batch.transactions["log_count"])[asked] > 0, numbers(stored["log_count"]), 0
    )
    seqs, firsts, places = np.unique(numbers(stored["seq"]), True, True)
    wanted = np.zeros(len(seqs), np.int32)
    np.maximum.at(wanted, places, counts)
    logs = snapshot.collect("logs", COMPARED_IN_LOGS, Selection(seqs=seqs[wanted > 0]))
    rows = stored.take(firsts).drop_columns("log_count").append_column("log_count", [wanted])
    order = np.argsort(asked, kind="stable")
    return contradictions(
        batch, asked[order], Batch(RECORD_SCHEMA.empty_table(), rows, logs).widened(), places[order]
    )


def inherited_scores(snapshot: Snapshot, orphans: Orphans, matches: Matches) -> pa.Table | None:
    """Give the earlier score columns of the kept transactions that are not fresh, in order."""
    inherits = matches.keep & ~matches.fresh
    if not inherits.any():
        return None
    earlier, orphan = matches.earlier[inherits], matches.orphan[inherits]
    stored = snapshot.fetch(earlier[earlier >= 0], [*SCORES.names, *snapshot.signals])
    places = np.where(
        earlier >= 0, numbers(stored["seq"]).searchsorted(earlier), stored.num_rows + orphan
    )
    both = pa.concat_tables([stored, orphans.rows], promote_options="default")
    return both.select([*SCORES.names, *signal_columns(both.schema.names)]).take(places)


def merge_facts(snapshot: Snapshot, rows: Batch, same: Indices, placed: Mask) -> Batch:
    """Give each row the facts of the stored row that it supersedes; what is stored stays.

    But a new whole block sets the time and index of its rows, which are `placed`, and the first
    receipt sets the gas price, which until then may be only a cap.
    """
    old = snapshot.fetch_rows(same[same >= 0])
    place = numbers(old.transactions["seq"]).searchsorted(same)
    names = [*TRANSACTION_FACTS, "tx_index"]
    theirs = old.transactions.select(names).take(pa.array(place, mask=same < 0))
    merged, counts, children = rows.transactions, dict(CHILDREN.values()), []
    for table, (count, schema) in CHILDREN.items():
        ours, stored = getattr(rows, table).select(schema.names), getattr(old, table)
        takes_old = numbers(theirs[count]) > numbers(merged[count])
        owners = np.where(takes_old, len(same) + place, np.arange(len(same)))
        offsets = np.concatenate([rows.offsets[table][:-1], len(ours) + old.offsets[table]])
        both = pa.concat_tables([ours, stored.select(schema.names)])
        children.append(both.take(children_of(offsets, owners)))
    paid = pc.and_(merged["gas_used"].is_valid(), theirs["gas_used"].is_null())
    overrules = {"gas_price": paid, "block_time": placed, "tx_index": placed}
    for name in names:
        values = [theirs[name], merged[name]]
        if name in overrules:
            values.insert(0, pc.if_else(overrules[name], merged[name], None))
        combine = pc.max_element_wise if name in counts else pc.coalesce
        merged = merged.set_column(merged.schema.get_field_index(name), name, combine(*values))
    return _with_old_prices(
        Batch(rows.records, merged, *children), old, np.where(same < 0, -1, place)
    )


def _with_old_prices(rows: Batch, old: Batch, place: Indices) -> Batch:
    """Give each row the prices of the old row at its `place`, and its logs if they are alike."""
    coin = old.transactions.select(["coin_price", "kind"]).take(pa.array(place, mask=place < 0))
    alike = (place >= 0) & (np.diff(rows.log_offsets) == np.diff(old.log_offsets)[place])
    theirs = np.full(len(rows.logs), -1)
    ours = children_of(rows.log_offsets, np.flatnonzero(alike))
    theirs[ours] = children_of(old.log_offsets, place[alike])
    emitters = rows.logs["address"].take(ours), old.logs["address"].take(theirs[ours])
    theirs[ours[numbers(pc.not_equal(*emitters)).astype(np.bool_)]] = -1
    prices = conform(old.logs, ATTACHED["logs"]).take(pa.array(theirs, mask=theirs < 0))
    logs = overlaid(rows.logs, prices)
    return Batch(rows.records, overlaid(rows.transactions, coin), logs, rows.calls)
