"""What the engine asks of everything that learns from one chain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Tick:
    """A Theta tick in chain time, between two blocks. Every Delta tick is also a Theta tick."""

    time: int  # chain time, Unix seconds, of the block that follows
    block_number: int  # the block that follows
    delta: bool
    back: bool = False  # no tick: chain time was wrong, and goes back to `time`


@dataclass(frozen=True)
class Notice:
    """Something a learner wants known once its batch is committed."""

    kind: str  # "tick", "drift", "regime", "consolidation", "merge"
    body: Mapping[str, Any]  # plain JSON values; an alert needs "summary"
    alert: bool = False


Emit = Callable[[Notice], None]


class Learner(Protocol):
    """Bounded state whose results do not depend on where batches end or restarts fall."""

    def snapshot(self) -> dict[str, bytes]: ...

    def restore(self, state: Mapping[str, bytes]) -> None: ...
