"""Category prototypes: bundles of labelled examples, behind a quality gate, with vote decay."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from hdc.accumulator import Accumulator
from hdc.algebra import similarity
from hdc.memory.measures import signs
from hdc.vectors import DIMENSIONS, Vector

# An example further than this cosine from every prototype of its category starts another.
_NEW_KIND = 0.35
_MOST_PROTOTYPES = 32
_FADED_WEIGHT = 0.01
# A prototype needs about three examples behind it to overrule or to turn away another.
_ESTABLISHED_WEIGHT = 2.5
# Related categories are close, so only a near copy of another's prototype contradicts it.
_RIVAL_CONTRADICTION = 0.1

_REMEMBERED_FITS = 256
_REACH_SLACK = 0.9
_WIDEST_REACH, _NARROWEST_REACH = 0.2, 0.5
_LEAST_LEAD = 0.02
# Of everyday cases, a category may take this many times those that are plainly in it, and a share.
_SPREAD, _SPARE_SHARE = 3, 0.02


class Disposition(StrEnum):
    ACCEPT = "accept"
    QUARANTINE = "quarantine"  # contradicts what is known
    REJECT = "reject"  # adds nothing


def quality_gate(
    example: Vector,
    prototype: Vector | None,
    *,
    holds: bool = True,
    contradiction: float = 0.45,
    repetition: float = 0.99,
) -> Disposition:
    """Judge the claim that an example belongs with a prototype or, if not `holds`, that it doesn't.

    The claim is the example's sign, not one of its fields: as a field it would leave the opposite
    claim looking much like the same one. The two bounds are shares of equal bits.
    """
    if prototype is None:
        return Disposition.ACCEPT
    agreement = similarity(example if holds else ~example, prototype)
    if agreement < contradiction:
        return Disposition.QUARANTINE
    return Disposition.REJECT if agreement > repetition else Disposition.ACCEPT


@dataclass
class _Category:
    prototypes: list[Accumulator] = field(default_factory=list)
    # How well each example fitted before it was learned.
    fits: deque[float] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_FITS))
    floor: float = -1.0  # set by `Categories.calibrate`

    def nearest(self, vector: Vector) -> tuple[Accumulator | None, float]:
        votes = signs(vector)
        best, largest = None, -1.0
        for prototype in self.prototypes:
            dot, square = (np.einsum("i,i", prototype.votes, v) for v in (votes, prototype.votes))
            cosine = float(dot / np.sqrt(square * DIMENSIONS))
            if cosine > largest:
                best, largest = prototype, min(cosine, 1.0)
        return best, largest

    def reach(self) -> float:
        """The least cosine of a member: a category is about as wide as its examples were."""
        lowest = float(np.quantile(self.fits, 0.1)) if self.fits else 1.0
        return min(max(_REACH_SLACK * lowest, _WIDEST_REACH), _NARROWEST_REACH)


class Categories:
    """Named categories of up to 32 prototypes each, since "everything else" is not one thing.

    Each accepted example multiplies its category's earlier votes by `decay`. So a category
    follows its recent examples, and one that is left alone is never forgotten.

    >>> from hdc import Codebook, bundle
    >>> def case(*words): return bundle(np.stack([Codebook().atom(word) for word in words]))
    >>> categories = Categories()
    >>> categories.learn("swap", case("sync", "swap", "in", "out", "small")).value
    'accept'
    >>> categories.classify(case("sync", "swap", "in", "out", "large"))[0]
    'swap'
    >>> categories.classify(case("mint", "nft", "small"))[0] is None
    True
    """

    def __init__(self, *, decay: float = 0.99) -> None:
        if not 0 < decay <= 1:
            raise ValueError(f"decay must be in (0, 1], got {decay}")
        self._decay = decay
        self._categories: dict[str, _Category] = {}
        self._established: dict[str, list[Vector]] = {}

    def learn(self, name: str, example: Vector) -> Disposition:
        category = self._categories.get(name, _Category())
        nearest, fit = category.nearest(example)
        disposition = self._gate(name, example, nearest)
        if disposition is not Disposition.ACCEPT:
            return disposition
        if nearest is not None:
            category.fits.append(fit)
        for prototype in category.prototypes:
            prototype.decay(self._decay)
        if nearest is None or fit < _NEW_KIND:
            category.prototypes.append(nearest := Accumulator())
        nearest.add(example)
        kept = sorted(category.prototypes, key=lambda p: (p is not nearest, -p.weight))
        category.prototypes = [p for p in kept[:_MOST_PROTOTYPES] if p.weight > _FADED_WEIGHT]
        self._categories[name] = category
        self._established[name] = [p.vector() for p in kept if p.weight >= _ESTABLISHED_WEIGHT]
        return disposition

    def classify(self, vector: Vector) -> tuple[str | None, dict[str, float]]:
        """Give the category, or None if none is in reach or two are level, and every cosine."""
        cosines = {name: category.nearest(vector)[1] for name, category in self._categories.items()}
        ranked = dict(sorted(cosines.items(), key=lambda item: (-item[1], item[0])))
        near = [name for name in ranked if ranked[name] >= self._categories[name].reach()]
        if not near or ranked[near[0]] <= self._categories[near[0]].floor:
            return None, ranked
        level = len(near) > 1 and ranked[near[0]] - ranked[near[1]] < _LEAST_LEAD
        return None if level else near[0], ranked

    def calibrate(self, everyday: Sequence[Vector]) -> None:
        """Narrow each category that would claim much of a random sample on weak likeness.

        Examples that differ widely give a wide category, though they may all be rare things.
        """
        for category in self._categories.values():
            category.floor = -1.0
        claimed = defaultdict(list)
        for name, cosines in map(self.classify, everyday):
            if name is not None:
                claimed[name].append(cosines[name])
        for name, claims in claimed.items():
            plain = sum(cosine >= _NARROWEST_REACH for cosine in claims)
            allowed = _SPREAD * plain + int(_SPARE_SHARE * len(everyday))
            if allowed < len(claims):
                self._categories[name].floor = sorted(claims, reverse=True)[allowed]

    def _gate(self, name: str, example: Vector, nearest: Accumulator | None) -> Disposition:
        rivals = [v for other, held in self._established.items() if other != name for v in held]
        if rivals:
            stack = np.stack(rivals)
            rival = stack[np.argmax(similarity(stack, example))]
            verdict = quality_gate(example, rival, holds=False, contradiction=_RIVAL_CONTRADICTION)
            if verdict is Disposition.QUARANTINE:
                return verdict
        if nearest is None or nearest.weight < _ESTABLISHED_WEIGHT:
            return Disposition.ACCEPT
        return quality_gate(example, nearest.vector())
