"""Tell a repeat from a new mix of known parts, and both from something unknown."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hdc.encoder import encode
from hdc.memory.measures import cosine

Keys = NDArray[np.uint64]


@dataclass(frozen=True)
class Novelty:
    verdict: Literal["familiar", "new mix", "unknown"]
    score: float  # 0 for a repeat, up to 0.5 for a new mix, 1 when no part is known
    unknown_parts: list[int]
    nearest_cosine: float


class CompositionalNovelty:
    """Knows the parts and the combinations of some rows, given as for `hdc.encode`.

    >>> known = CompositionalNovelty(np.arange(6, dtype=np.uint64), np.array([0, 3, 6]))
    >>> for parts in ([0, 1, 2], [0, 1, 5], [7, 8, 9]):
    ...     print(known.judge(np.array(parts, np.uint64)).verdict)
    familiar
    new mix
    unknown
    """

    def __init__(
        self,
        parts: Keys,
        offsets: NDArray[np.int64],
        *,
        familiar_cosine: float = 0.65,
        min_known_share: float = 0.5,
    ) -> None:
        self._combinations = encode(parts, offsets)
        self._parts = np.unique(parts[offsets[0] : offsets[-1]])
        self._familiar_cosine, self._min_known_share = familiar_cosine, min_known_share

    def judge(self, parts: Keys, *, telling: NDArray[np.bool_] | None = None) -> Novelty:
        """Judge one row. `telling` marks the parts that can be unknown, if not all can."""
        if len(parts) == 0:
            raise ValueError("a combination needs at least one part")
        vector = encode(parts, np.array([0, len(parts)]))[0]
        nearest = float(cosine(self._combinations, vector).max(initial=0.0))
        counted = parts if telling is None or not telling.any() else parts[telling]
        unknown = counted[~np.isin(counted, self._parts)]
        known = 1 - len(unknown) / len(counted)
        score = 1 - known + 0.5 * known * (1 - nearest)
        if known <= self._min_known_share:
            return Novelty("unknown", score, unknown.tolist(), nearest)
        familiar = nearest >= self._familiar_cosine and known == 1
        return Novelty("familiar" if familiar else "new mix", score, unknown.tolist(), nearest)
