"""The interface of every signal."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from numpy.typing import NDArray

from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import Floats
from storage.types.entries import Entry


@dataclass(frozen=True)
class Reading:
    strength: Floats  # in [0, 1] for each row
    details: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # numbers for the reason


class Signal(ABC):
    """One piece of evidence. Its wording is in `reasons`, which needs no numba."""

    name: ClassVar[str]

    @abstractmethod
    def measure(self, context: SignalContext) -> Reading:
        """Measure each row by what came before it, then learn it."""

    def arrays(self) -> Arrays:
        """All that was learned. The arrays never change size, and are restored in place."""
        return {}

    def restored(self) -> None:  # noqa: B027
        """Drop anything derived from the arrays, which have just been overwritten."""

    def apply(self, entry: Entry) -> None:  # noqa: B027
        """Take a journal entry meant for this chain; most signals need none."""
