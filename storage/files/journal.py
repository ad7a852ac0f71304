"""The store-wide journal of controls, to which any process may append."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from storage.files.hot import Hot
from storage.types.values import Gap, JournalEntry

MOST_GAPS = 1000
_CONTROL, _GAP = b"C", b"G"


class _Entry(msgspec.Struct, frozen=True, array_like=True):
    kind: str
    time: float
    body: msgspec.Raw


class Journal:
    def __init__(self, open_file: Callable[[bool], Hot | None]) -> None:
        """`open_file(create)` gives the file, or None if there is no store and none is made."""
        self._open = open_file

    def _writable(self) -> Hot:
        hot = self._open(True)
        if hot is None:
            raise RuntimeError("the store was not created")
        return hot

    def append(self, kind: str, body: Mapping[str, Any]) -> JournalEntry:
        """Add a control durably. The body may hold anything that MessagePack can."""
        entry = _Entry(kind, time.time(), msgspec.Raw(msgspec.msgpack.encode(body)))
        with self._writable().write() as entries:
            last = entries.last(_CONTROL)
            number = int.from_bytes(last[0]) + 1 if last else 1
            entries.put(_CONTROL + number.to_bytes(8), msgspec.msgpack.encode(entry))
        return JournalEntry(number, kind, entry.time, msgspec.msgpack.decode(entry.body))

    def read(self, after: int = 0, kinds: Collection[str] | None = None) -> list[JournalEntry]:
        if (hot := self._open(False)) is None:
            return []
        controls = []
        with hot.read() as entries:
            for key, value in entries.items(_CONTROL, (max(after, 0) + 1).to_bytes(8)):
                entry = msgspec.msgpack.decode(value, type=_Entry)
                if kinds is None or entry.kind in kinds:
                    body = msgspec.msgpack.decode(entry.body)
                    controls.append(JournalEntry(int.from_bytes(key), entry.kind, entry.time, body))
        return controls

    def last(self) -> int:
        """Give the newest control's number, or 0."""
        if (hot := self._open(False)) is None:
            return 0
        with hot.read() as entries:
            last = entries.last(_CONTROL)
        return int.from_bytes(last[0]) if last else 0

    def labels(self) -> list[dict[str, Any]]:
        """List the labels that stand, oldest first: each control's body, with its `time`."""
        standing: dict[tuple[int, str], dict[str, JournalEntry]] = {}
        for control in self.read(kinds=("label", "unlabel")):
            body = control.body
            held = standing.setdefault((body["chain_id"], body["hash"]), {})
            if control.kind == "label":
                held[body["label"]] = control
            elif body.get("label") is None:
                held.clear()
            else:
                held.pop(body["label"], None)
        controls = [control for held in standing.values() for control in held.values()]
        controls.sort(key=lambda control: control.number)
        return [{**control.body, "time": control.time} for control in controls]

    def record_gap(self, gap: Gap) -> None:
        """Keep a gap's cause; a later cause for the same heights replaces it."""

        def place(each: Gap) -> tuple[object, ...]:
            cause = each.cause if each.first_block is None else None
            return each.chain_id, each.first_block, each.last_block, cause

        if gap.last_block is None:
            gap = msgspec.structs.replace(gap, last_block=gap.first_block)
        with self._writable().write() as entries:
            held = [(key, _decode_gap(value)) for key, value in entries.items(_GAP)]
            for position, (key, other) in enumerate(held):
                if place(other) == place(gap) or position <= len(held) - MOST_GAPS:
                    entries.delete(_GAP + key)
            number = int.from_bytes(held[-1][0]) + 1 if held else 0
            entries.put(_GAP + number.to_bytes(8), msgspec.msgpack.encode(gap))

    def recorded_gaps(self) -> list[Gap]:
        if (hot := self._open(False)) is None:
            return []
        with hot.read() as entries:
            return [_decode_gap(value) for _, value in entries.items(_GAP)]


_decode_gap = msgspec.msgpack.Decoder(Gap).decode
