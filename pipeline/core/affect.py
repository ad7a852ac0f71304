"""An agent's mood and phase of life. Extensions write them; the tier gate reads them."""

from enum import IntEnum
from typing import NamedTuple


class PadVector(NamedTuple):
    """Pleasure, arousal and dominance, each from -1 to 1. `PadVector()` is the origin."""

    pleasure: float = 0.0
    arousal: float = 0.0
    dominance: float = 0.0

    def clamp(self, low: float = -1.0, high: float = 1.0) -> "PadVector":
        return PadVector(*(min(max(axis, low), high) for axis in self))


class PlutchikEmotion(IntEnum):
    JOY = 0
    TRUST = 1
    FEAR = 2
    SURPRISE = 3
    SADNESS = 4
    DISGUST = 5
    ANGER = 6
    ANTICIPATION = 7

    @classmethod
    def from_pad(cls, pad: PadVector) -> "PlutchikEmotion":
        """Name the octant. Zero counts as positive, but the origin is anticipation.

        >>> PlutchikEmotion.from_pad(PadVector(0.5, -0.3, 0.1)).name
        'TRUST'
        """
        if not any(pad):
            return cls.ANTICIPATION
        return _OCTANTS["".join("+" if axis >= 0 else "-" for axis in pad)]


_OCTANTS = {
    "+++": PlutchikEmotion.JOY,
    "+-+": PlutchikEmotion.TRUST,
    "-+-": PlutchikEmotion.FEAR,
    "++-": PlutchikEmotion.SURPRISE,
    "---": PlutchikEmotion.SADNESS,
    "--+": PlutchikEmotion.DISGUST,
    "-++": PlutchikEmotion.ANGER,
    "+--": PlutchikEmotion.ANTICIPATION,
}


class BehavioralPhase(IntEnum):
    """Any unknown code reads as terminal, the most careful phase."""

    THRIVING = 0
    STABLE = 1
    CONSERVATION = 2
    DECLINING = 3
    TERMINAL = 4

    @classmethod
    def from_vitality(cls, vitality: float) -> "BehavioralPhase":
        return cls(sum(not vitality >= floor for floor in (0.7, 0.5, 0.3, 0.1)))

    @classmethod
    def _missing_(cls, value: object) -> "BehavioralPhase":
        return cls.TERMINAL
