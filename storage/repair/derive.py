"""Working out from the rows what the hot tier knew of them."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from storage.files.checked import write_checked
from storage.files.heights import Height, height_entry, heights_in
from storage.files.keys import NO_ROW, KeyRun, hash_keys, merge_runs, sort_pairs
from storage.files.manifest import Blob, ChainTotals
from storage.files.policy import newest_time
from storage.files.tokens import TOKEN, token_entry
from storage.files.warm import Frame
from storage.read.duplicates import YIELDS, standing, update_supersessions
from storage.read.shard import Snapshot
from storage.repair.draft import Draft
from storage.types.batch import RecordKind
from storage.types.ranges import Ranges
from storage.types.schema import (
    HEADER_FACTS,
    ROW_TABLES,
    TOKEN_FACTS,
    facts_of,
    from_ipc,
    numbers,
)
from storage.types.selection import LARGEST, Selection
from storage.types.values import Token
from storage.write.compactor import keys_in

_PLACE = ("block_number", "block_hash")
_TWIN = ("chain_id", "block_number", "status", "log_count")


def chains_of(draft: Draft) -> list[int]:
    snapshot = draft.snapshot()
    frames = (frame for segment in draft.head.segments for frame in snapshot.frames(segment))
    found = {chain for frame in frames for chain in frame.header.chains}
    return sorted(found | {p.chain_id for p in draft.catalog.loose if p.chain_id is not None})


def replay_retractions(draft: Draft, frames: Sequence[Frame]) -> None:
    """A retraction has a frame to itself, and kills what was numbered before the next frame."""
    seq = record = LARGEST
    for frame in reversed(frames):
        records = from_ipc(frame.section("records"))
        for told in records.filter(numbers(records["kind"]) == RecordKind.RETRACT).to_pylist():
            above = min(told["block_number"] + 1, LARGEST), LARGEST
            for tables, stop in ((ROW_TABLES, seq), (("blocks",), record)):
                selection = Selection(chain_id=told["chain_id"], blocks=above, to_seq=stop)
                dead = draft.snapshot().collect(tables[0], [], selection)["seq"]
                draft.kill(told["chain_id"], tables, Ranges.of(numbers(dead)))
        seq = frame.header.seqs[0] if frame.header.seqs[1] >= 0 else seq
        record = frame.header.records[0] if frame.header.records[1] >= 0 else record


def derive_heights(draft: Draft, chains: Sequence[int]) -> None:
    """The last whole block at a height is canonical, or else the last that a transaction names."""
    draft.entries = {key: value for key, value in draft.entries.items() if key[:1] not in b"BL"}
    for chain_id in chains:
        heights: dict[int, Height] = {}
        for rows in draft.read("transactions", _PLACE, chain_id):
            named = rows.drop_null().group_by(_PLACE).aggregate([("seq", "max")]).sort_by("seq_max")
            heights |= {row["block_number"]: Height(row["block_hash"]) for row in named.to_pylist()}
        loose = dict(heights)
        header = [name for name in HEADER_FACTS if name != "timestamp"]
        for rows in draft.read("blocks", ["block_number", "block_time", *header], chain_id):
            seconds = rows["block_time"].cast(pa.timestamp("s")).cast(pa.int64())
            rows = rows.append_column("timestamp", seconds)
            columns = (rows[name].to_pylist() for name in (*_PLACE, "seq", "timestamp"))
            for number, name, seq, time, facts in zip(
                *columns, facts_of(rows, HEADER_FACTS).tolist(), strict=True
            ):
                name = name or loose.get(number, Height(None)).block_hash
                heights[number] = Height(name, seq, facts, time)
        draft.entries |= dict(height_entry((chain_id, n), each) for n, each in heights.items())


def derive_tokens(draft: Draft, chains: Sequence[int]) -> None:
    """Each token's last row stands."""
    draft.entries = {key: value for key, value in draft.entries.items() if key[:1] != TOKEN}
    for chain_id in chains:
        tables = draft.read("tokens", TOKEN_FACTS.names, chain_id)
        told = [(row.pop("seq"), Token(**row)) for rows in tables for row in rows.to_pylist()]
        last = {token.address: seq for seq, token in told}
        draft.entries |= dict(token_entry(chain_id, seq, token) for seq, token in told)
        replaced = [seq for seq, token in told if seq != last[token.address]]
        draft.kill(chain_id, ("tokens",), Ranges.of(np.array(replaced, np.int64)))


def kill_orphans(draft: Draft, chains: Sequence[int]) -> None:
    """Mark dead the headers and transactions of blocks that are not canonical."""
    for chain_id in chains:
        heights, dead = heights_in(draft.entries, chain_id), Ranges()
        standing_seqs = np.array([h.seq for h in heights.values() if h.seq is not None], np.int64)
        for rows in draft.read("blocks", [], chain_id):
            dead |= Ranges.of(numbers(rows["seq"]))
        draft.kill(chain_id, ("blocks",), dead - Ranges.of(standing_seqs))
        dead = Ranges()
        for rows in draft.read("transactions", _PLACE, chain_id):
            for block in rows.drop_null().group_by(_PLACE).aggregate([("seq", "list")]).to_pylist():
                height = heights.get(block["block_number"])
                if not height or height.block_hash not in (None, block["block_hash"]):
                    dead |= Ranges.of(np.array(block["seq_list"], np.int64))
        draft.kill(chain_id, ROW_TABLES, dead)


def kill_short_blocks(draft: Draft, chain_id: int) -> list[int]:
    """A header says that its block is whole, so it goes with any of its rows. Give the heights."""
    held = Counter[int]()
    for rows in draft.read("transactions", ["block_number"], chain_id):
        heights, counts = np.unique(numbers(rows["block_number"]), return_counts=True)
        held.update(dict(zip(heights.tolist(), counts.tolist(), strict=True)))
    pruned_below = draft.head.chains.get(chain_id, ChainTotals()).pruned_below or 0
    harmed = draft.shop.lost_heights.get(chain_id, ())

    def may_be_pruned(height: int) -> bool:
        """Pruning keeps a header only for the rows that it spares."""
        if draft.listed or height < pruned_below:
            return height < pruned_below
        return held[height] > 0 and not any(low <= height <= high for low, high in harmed)

    short = {
        block["seq"]: height
        for rows in draft.read("blocks", ["block_number", "transaction_count"], chain_id)
        for block in rows.to_pylist()
        if held[height := block["block_number"]] < (block["transaction_count"] or 0)
        and not may_be_pruned(height)
    }
    dead, snapshot = Ranges.of(np.array(sorted(short), np.int64)), draft.snapshot()
    for part in draft.catalog.loose:
        if (part.table, part.chain_id) == ("blocks", chain_id) and dead & part.span:
            draft.shop.set_aside(draft.shard.part_path(part), copy=True)
    for segment in draft.head.segments:
        spans = (frame.header.records for frame in snapshot.frames(segment))
        if any(dead & Ranges.span(first, last + 1) for first, last in spans):
            draft.shop.set_aside(draft.shard.segment_path(segment.number), copy=True)
    draft.kill(chain_id, ("blocks",), dead)
    return sorted(short.values())


def derive_keys(draft: Draft) -> None:
    """The runs lack the spans of addresses, which readers do without until keys are rebuilt."""
    draft.catalog.runs, draft.catalog.spans_from = [], None
    snapshot = draft.snapshot()
    for part in snapshot.parts():
        pairs = sort_pairs(list(keys_in(snapshot.only(parts=[part]))))
        if len(pairs):
            _add_run(draft, [KeyRun(pairs)])
    if len(draft.catalog.runs) > 1:
        runs, draft.catalog.runs = draft.snapshot().runs.values(), []
        _add_run(draft, list(runs))
        for run in runs:
            draft.shop.disk.remove(run.file.path)


def _add_run(draft: Draft, runs: Sequence[KeyRun]) -> None:
    path = draft.shard.run_path(number := draft.new_number())
    checksum = write_checked(draft.shop.disk, path, merge_runs(runs, Ranges()))
    draft.catalog.runs.append(Blob(number, checksum))


def settle_twins(draft: Draft, peers: Sequence[Snapshot], *, hide: bool) -> None:
    """Of a transaction's rows at one height the last stands. `hide` ranks those at several."""
    own, dead, hiding = draft.snapshot(), dict[int, list[int]](), []
    for rows in own.read("transactions", [*_TWIN, "hash", "seq"]):
        for other in (own, *peers):
            asked, seqs = other.lookup(hash_keys(rows["hash"]))
            itself = (seqs == numbers(rows["seq"])[asked]) & (other is own)
            suspects = rows.take(np.unique(asked[~itself & (seqs != NO_ROW)]))
            asked, found = other.locate(suspects["hash"], _TWIN)
            mine, shard = suspects.take(asked), other.shard.number
            ranks = zip(standing(mine).tolist(), standing(found).tolist(), strict=True)
            for row, twin, (rank, rival) in zip(
                mine.to_pylist(), found.to_pylist(), ranks, strict=True
            ):
                if row["chain_id"] != twin["chain_id"]:
                    continue
                if other is not own:
                    hiding.append((row["seq"], 0 if rank >= rival else YIELDS, shard, twin["seq"]))
                elif row["block_number"] != twin["block_number"]:
                    if (rank, row["seq"]) > (rival, twin["seq"]):
                        hiding.append((row["seq"], 0, shard, twin["seq"]))
                elif row["seq"] < twin["seq"]:
                    dead.setdefault(row["chain_id"], []).append(row["seq"])
    gone = Ranges()
    for chain_id, replaced in dead.items():
        draft.kill(chain_id, ROW_TABLES, Ranges.of(np.array(replaced)))
        gone |= Ranges.of(np.array(replaced))
    added = np.array(hiding if hide else [], np.int64).reshape(-1, 4)
    update_supersessions(draft.catalog, draft.shard.number, added, gone)


def recount(draft: Draft, chains: Sequence[int]) -> None:
    """Set the head's totals, and end the hiding that was done by or to rows that are gone."""
    head, live = draft.head, Ranges()
    head.rejects = sum(map(len, draft.read("rejects", [], None)))
    for chain_id in {*chains, *head.chains}:
        counts, newest = {"transactions": 0, "blocks": 0}, None
        for table in counts:
            for rows in draft.read(table, ["block_time"], chain_id):
                counts[table] += len(rows)
                times = np.unique(numbers(rows["block_time"].cast(pa.int64())) // 1000)
                newest = newest_time([newest, *times.tolist()])
                if table == "transactions":
                    live |= Ranges.of(numbers(rows["seq"]))
        if chain_id in head.chains or any(counts.values()):
            totals = head.chains.get(chain_id, ChainTotals())
            head.chains[chain_id] = msgspec.structs.replace(totals, timestamp=newest, **counts)
    gone = Ranges.span(0, LARGEST) - live
    update_supersessions(draft.catalog, draft.shard.number, np.empty((0, 4), np.int64), gone)
