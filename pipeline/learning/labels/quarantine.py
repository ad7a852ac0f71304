"""Which labels contradict the earlier ones, without learning them all again for each question.

A label's fate depends only on the labels in force before it. So what was learned from the first
of them is saved beside the journal, and serves for as long as those stand.
"""

import hashlib
from collections.abc import Callable, Collection

import msgspec
import numpy as np

from hdc import Vector
from hdc.accumulator import Accumulator
from hdc.memory.prototypes import Categories, Disposition, _Category
from hdc.vectors import WORDS
from storage.files.folds import LabelKey, Labels
from storage.types.entries import VERDICTS, LabelEntry

_NAME = "categories 1"  # takes a new number when encoding or learning changes
_UNSAVED = 8  # the newest labels are the likeliest to be taken back
_SAVED_EVERY = 24


class _Saved(msgspec.Struct, array_like=True):
    count: int = 0
    digest: bytes = b""  # of the entries' numbers
    quarantined: list[int] = []  # places among the labels
    # By name: each prototype's votes and weight, and the established ones' bits.
    categories: dict[str, tuple[list[tuple[memoryview, float]], memoryview]] = {}


class _Gate(Categories):
    """Categories with as much of their state saved as decides a quarantine."""

    def __init__(self, saved: _Saved) -> None:
        super().__init__()
        for name, (prototypes, established) in saved.categories.items():
            held = [Accumulator(np.frombuffer(v, "<f4"), weight) for v, weight in prototypes]
            self._categories[name] = _Category(held)
            self._established[name] = list(np.frombuffer(established, "<u8").reshape(-1, WORDS))

    def saved(self, count: int, digest: bytes, quarantined: list[int]) -> bytes:
        categories = {
            name: (
                [(each.votes.data, each.weight) for each in category.prototypes],
                memoryview(np.array(self._established[name], "<u8").tobytes()),
            )
            for name, category in self._categories.items()
        }
        return msgspec.msgpack.encode(_Saved(count, digest, quarantined, categories))


def quarantined(
    labels: Labels, asked: Collection[LabelKey], encode: Callable[[LabelEntry], Vector], save: bool
) -> set[LabelKey]:
    """Give at least those of the labels asked about that are in quarantine."""
    # Only a second category can contradict.
    if len(labels.names() - set(VERDICTS)) < 2 or not (save or asked):
        return set()
    keys = [key for key in labels.times if key[2] not in VERDICTS]
    numbers = np.array([labels.numbers[key] for key in keys], "<i8")
    data = labels.journal and labels.journal.saved(_NAME)
    saved = msgspec.msgpack.decode(data, type=_Saved) if data else _Saved()
    if saved.digest != hashlib.sha256(numbers[: saved.count].data).digest():
        saved = _Saved()
    found, rest = saved.quarantined, keys[saved.count :]
    due = len(keys) - _UNSAVED if save and len(rest) >= _UNSAVED + _SAVED_EVERY else None
    if due or not set(asked).isdisjoint(rest):
        gate = _Gate(saved)
        for place, entry in enumerate(labels.entries(rest), saved.count):
            if place == due and labels.journal:
                digest = hashlib.sha256(numbers[:place].data).digest()
                labels.journal.save(_NAME, gate.saved(place, digest, found))
            if gate.learn(entry.label, encode(entry)) is Disposition.QUARANTINE:
                found.append(place)
    return {keys[place] for place in found}
