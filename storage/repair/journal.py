"""Mending the journal. Its entries never change, so any copy of one is as good as the last."""

import time
from collections.abc import Mapping

import msgspec
import numpy as np

from storage.read.layout import JOURNAL_FILE, read_layout, write_layout
from storage.repair.findings import Workshop
from storage.repair.salvage import replace_hot, salvage
from storage.types.entries import LOST
from storage.types.ranges import Ranges

_ENTRY, _GAP = b"C", b"G"


def repair_journal(shop: Workshop, applied: int, spare: Mapping[int, bytes]) -> None:
    """`applied` is the highest entry that any shard has had, whose number no new one may get."""
    path = shop.root / JOURNAL_FILE
    found = salvage(path)
    kept = {key: min(values) for key, values in found.copies.items() if key[:1] == _ENTRY}
    kept |= {key: value for key, value in found.entries.items() if key[:1] in (_ENTRY, _GAP)}
    kept = {_ENTRY + number.to_bytes(8): value for number, value in spare.items()} | kept
    held = [int.from_bytes(key[1:]) for key in kept if key[:1] == _ENTRY]
    last = max([applied, *held])
    missing = Ranges.span(1, last + 1) - Ranges.of(np.array(held, np.int64))
    if not (found.problem or missing):
        return
    spans = [range(*pair) for pair in missing.pairs()]
    blank = msgspec.msgpack.encode((LOST, time.time(), {}))
    kept |= {_ENTRY + number.to_bytes(8): blank for span in spans for number in span}
    replace_hot(shop, path, kept)
    if layout := read_layout(shop.root):
        write_layout(shop.root, shop.disk, layout)  # running programs then open the new journal
    losses = []
    if missing:
        named = ", ".join(f"{s[0]} to {s[-1]}" if len(s) > 1 else f"{s[0]}" for s in spans)
        losses.append(f"the journal's entries {named}, such as labels and watches: give them again")
    if not found.whole:
        losses.append(f"any entry after number {last}, and perhaps the recorded causes of gaps")
    problem = found.problem or "a shard is ahead of it"
    rebuilt = f"the journal, with {len(held):,} of {last:,} entries"
    shop.note(path, problem, rebuilt=rebuilt, lost="; ".join(losses) or None)
