"""Verdicts merged by confidence and earned trust.

The bundle hides nothing: whoever holds it can read every position in it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hdc.accumulator import Accumulator
from hdc.codebook import Codebook
from hdc.memory.associations import Associations
from hdc.memory.measures import require_share, weights_in

_TIE = 1e-4


@dataclass(frozen=True)
class Vote:
    position: str
    confidence: float = 1.0

    def __post_init__(self) -> None:
        require_share(self.confidence, "confidence")


@dataclass(frozen=True)
class Agreement:
    position: str | None  # None without votes, and on a tie
    shares: dict[str, float]  # largest first
    disagreement: float  # 1 less the lead of the first position over the second


class Panel:
    """Merges votes, and keeps the voters' records itself: nobody states their own trust.

    >>> panel = Panel()
    >>> votes = {"rules": Vote("benign"), "model": Vote("exploit")}
    >>> panel.merge(votes).disagreement
    1.0
    >>> panel.settle(votes, "exploit")
    >>> panel.merge(votes).shares
    {'exploit': 0.75, 'benign': 0.25}
    """

    def __init__(self) -> None:
        self._record = Associations()

    def trust(self, voter: str) -> float:
        """Between 0 and 1; a newcomer has 0.5."""
        return (self._record.fit(voter, "accuracy") + 1) / 2

    def settle(self, votes: Mapping[str, Vote], outcome: str) -> None:
        """Move each voter's trust by how right, and how sure, they were."""
        for voter, vote in votes.items():
            stake = vote.confidence if vote.position == outcome else -vote.confidence
            self._record.record(voter, "accuracy", (1 + stake) / 2)

    def merge(self, votes: Mapping[str, Vote]) -> Agreement:
        positions = sorted({vote.position for vote in votes.values()})
        atoms = {position: Codebook().atom(position) for position in positions}
        merged = Accumulator()
        for voter, vote in votes.items():
            merged.add(atoms[vote.position], vote.confidence * self.trust(voter))
        if merged.weight == 0:
            return Agreement(None, dict.fromkeys(positions, 0.0), 0.0)
        # Read from the votes: as bits, a split of 51 to 49 would look unanimous.
        read = weights_in(merged.votes / np.float32(merged.weight), np.array(list(atoms.values())))
        shares = dict(sorted(zip(positions, read, strict=True), key=lambda pair: -pair[1]))
        first, second, *_ = [*shares.values(), 0.0]
        winner = next(iter(shares)) if first - second > _TIE else None
        return Agreement(winner, shares, round(1 - (first - second), 5))
