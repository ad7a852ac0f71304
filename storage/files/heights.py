"""One canonical block per chain and height, and what arriving records do to that."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files.hot import Entries
from storage.types.batch import Indices, RecordKind
from storage.types.schema import HEADER_FACTS, facts_of, numbers
from storage.types.selection import LARGEST

Place = tuple[int, int]  # chain and height

_WHOLE, _LOOSE = b"B", b"L"
_NUMBER = struct.Struct(">Q")


class Height(msgspec.Struct, frozen=True, array_like=True):
    """The canonical block at a height: a whole one, or one that loose transactions name."""

    block_hash: str | None
    seq: int | None = None  # of its row in `blocks`, if it is whole
    facts: int = 0
    timestamp: int | None = None


_decode = msgspec.msgpack.Decoder(Height).decode


def _key(prefix: bytes, place: Place) -> bytes:
    return prefix + _NUMBER.pack(place[0]) + _NUMBER.pack(place[1])


def get_height(entries: Entries, place: Place) -> Height | None:
    found = entries.get(_key(_WHOLE, place)) or entries.get(_key(_LOOSE, place))
    return _decode(found) if found else None


def put_height(entries: Entries, place: Place, height: Height | None) -> None:
    for prefix in (_WHOLE, _LOOSE):
        if height and (height.seq is None) == (prefix == _LOOSE):
            entries.put(_key(prefix, place), msgspec.msgpack.encode(height))
        else:
            entries.delete(_key(prefix, place))


def height_entry(place: Place, height: Height) -> tuple[bytes, bytes]:
    return _key(_LOOSE if height.seq is None else _WHOLE, place), msgspec.msgpack.encode(height)


def heights_in(entries: dict[bytes, bytes], chain_id: int) -> dict[int, Height]:
    """Give all of a chain's heights, from entries that are held in memory."""
    own = tuple(prefix + _NUMBER.pack(chain_id) for prefix in (_WHOLE, _LOOSE))
    return {int.from_bytes(k[-8:]): _decode(v) for k, v in entries.items() if k.startswith(own)}


def heights_between(
    entries: Entries, chain_id: int, first: int, last: int, *, loose: bool = False
) -> Iterator[tuple[int, Height]]:
    """Yield the whole blocks in a range and then, if asked, the others."""
    for prefix in (_WHOLE, _LOOSE) if loose else (_WHOLE,):
        start = _NUMBER.pack(min(max(first, 0), LARGEST))
        for key, value in entries.items(prefix + _NUMBER.pack(chain_id), start):
            if (number := int.from_bytes(key)) > last:
                break
            yield number, _decode(value)


def highest_block(entries: Entries, chain_id: int) -> tuple[int, Height] | None:
    found = entries.last(_WHOLE + _NUMBER.pack(chain_id))
    return (int.from_bytes(found[0]), _decode(found[1])) if found else None


@dataclass(frozen=True)
class Reorg:
    """The heights to be emptied: of one block's rows or, without a hash, of everything."""

    chain_id: int
    blocks: tuple[int, int]
    block_hash: str | None = None


@dataclass
class HeightPlan:
    """What the first `stop` records do. A reorg or a stale record is always planned alone."""

    stop: int
    changes: dict[Place, Height | None] = field(default_factory=dict)
    headers: dict[int, Place] = field(default_factory=dict)  # records to be stored in `blocks`
    enriched: dict[int, int] = field(default_factory=dict)  # record -> the header it supersedes
    changers: set[int] = field(default_factory=set)  # the records that make the changes
    reorg: Reorg | None = None
    stale: str | None = None  # the whole block that these loose transactions contradict


def _height_spans(records: pa.Table) -> tuple[Indices, Indices]:
    """Find the spans of records that say something about a height; alike loose ones are one."""
    kinds, hashes = numbers(records["kind"]), records["block_hash"]
    loose = (kinds == RecordKind.LOOSE) & numbers(hashes.is_valid()).astype(np.bool_)
    continues = np.zeros(len(kinds), np.bool_)
    if loose.sum() > 1:
        continues[1:] = loose[1:] & loose[:-1]
        for name in ("chain_id", "block_number", "block_hash"):
            continues[1:] &= numbers(pc.equal(records[name][1:], records[name][:-1]), False)
    starts = np.flatnonzero(~continues)
    stops = np.append(starts[1:], len(kinds))
    relevant = (loose | (kinds == RecordKind.BLOCK) | (kinds == RecordKind.RETRACT))[starts]
    return starts[relevant], stops[relevant]


def plan_heights(entries: Entries, records: pa.Table) -> HeightPlan:
    plan = HeightPlan(records.num_rows)
    starts, stops = _height_spans(records)
    firsts = records if len(starts) == records.num_rows else records.take(starts)
    names = ("kind", "chain_id", "block_number", "block_hash", "timestamp")
    columns = [firsts[name].to_pylist() for name in names]
    facts = facts_of(firsts, HEADER_FACTS).tolist()
    for start, stop, known, kind, chain_id, number, block_hash, timestamp in zip(
        starts.tolist(), stops.tolist(), facts, *columns, strict=True
    ):
        place = (chain_id, number)
        # The commit puts the header's real seq in place of -1.
        whole = kind == RecordKind.BLOCK
        arriving = Height(block_hash, -1, known, timestamp) if whole else Height(block_hash)
        held = plan.changes.get(place) or get_height(entries, place)
        rival = held and block_hash and held.block_hash not in (None, block_hash)
        if kind == RecordKind.RETRACT or rival:
            if start:
                plan.stop = start
                return plan
            return _plan_conflict(entries, stop, kind, place, held, arriving)
        if not _plan_agreement(plan, start, place, held, arriving):
            plan.stop = start
            break
    return plan


def _plan_conflict(
    entries: Entries, stop: int, kind: int, place: Place, held: Height | None, arriving: Height
) -> HeightPlan:
    plan = HeightPlan(stop)
    chain_id, number = place
    if kind == RecordKind.RETRACT or held is None:
        plan.reorg = Reorg(chain_id, (min(number + 1, LARGEST), LARGEST))
        above = heights_between(entries, chain_id, number + 1, LARGEST, loose=True)
        plan.changes = {(chain_id, height): None for height, _ in above}
        plan.changers = {0} if plan.changes else set()
    elif held.seq is not None and arriving.seq is None:
        plan.stale = held.block_hash
    else:
        plan.reorg = Reorg(chain_id, (number, number), held.block_hash)
        _plan_agreement(plan, 0, place, None, arriving)
    return plan


def _plan_agreement(
    plan: HeightPlan, record: int, place: Place, held: Height | None, arriving: Height
) -> bool:
    """Note a record that contradicts nothing. False if it must wait for the next commit."""
    if held is None or (held.seq is None and arriving.seq is not None):
        named = arriving.block_hash or (held.block_hash if held else None)
        plan.changes[place] = msgspec.structs.replace(arriving, block_hash=named)
        if arriving.seq is not None:
            plan.headers[record] = place
    elif held.seq is not None and arriving.facts & ~held.facts:
        if held.seq < 0:
            return False
        plan.headers[record], plan.enriched[record] = place, held.seq
        timestamp = arriving.timestamp if held.timestamp is None else held.timestamp
        named = arriving.block_hash or held.block_hash
        plan.changes[place] = Height(named, -1, arriving.facts | held.facts, timestamp)
    elif arriving.block_hash and not held.block_hash:
        plan.changes[place] = msgspec.structs.replace(held, block_hash=arriving.block_hash)
    else:
        return True
    plan.changers.add(record)
    return True
