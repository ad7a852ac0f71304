"""The five regime signals: their levels, and where one level ends and the next begins."""

import bisect
import re
from collections.abc import Mapping

SCALES = {
    "gas": ("low", "normal", "elevated", "spike"),
    "volume": ("quiet", "normal", "active", "frenzy"),
    "volatility": ("low", "medium", "high", "extreme"),
    "trend": ("down_strong", "down", "flat", "up", "up_strong"),
    "lending": ("low", "normal", "high", "maxed"),
}

_CUTS = {
    "gas": (0.6, 1.5, 3.0),  # times the usual price
    "volume": (0.6, 1.4, 2.0),  # times the usual dollars traded a block
    "volatility": (0.4, 0.8, 1.5),  # yearly
    "trend": (-0.012, -0.005, 0.005, 0.012),  # the move of about the last half hour
    "lending": (0.5, 1.75, 3.0),  # times the usual lending events a block
}
_STICKINESS = 1.1
_ORDINARY = {("volatility", "low"), ("volatility", "medium"), ("trend", "flat")}
_WORD = re.compile(r"[a-z0-9][a-z0-9_.-]{0,31}")

UNKNOWN = "unknown"
HOLE_SECONDS = 900  # no regime goes on across a longer stretch without blocks


def level(signal: str, value: float, previous: str | None = None) -> str:
    """A value just past a cut keeps the previous level, so that it does not flicker.

    >>> level("gas", 1.55), level("gas", 1.55, "normal"), level("gas", 1.8, "normal")
    ('elevated', 'normal', 'elevated')
    """
    exact, *near = (
        SCALES[signal][bisect.bisect(_CUTS[signal], value * factor)]
        for factor in (1, _STICKINESS, 1 / _STICKINESS)
    )
    return previous if previous and previous in near else exact


def describe(state: Mapping[str, str]) -> str:
    """Name a state by what stands out in it.

    >>> describe({"gas": "spike", "volume": "normal"}), describe({"gas": "normal"})
    ('gas=spike', 'ordinary')
    """
    terms = [(name, state[name]) for name in in_order(state) if name in state]
    notable = [f"{n}={v}" for n, v in terms if v != "normal" and (n, v) not in _ORDINARY]
    return " ".join(notable) or ("ordinary" if state else UNKNOWN)


def in_order(state: Mapping[str, str]) -> list[str]:
    """The five signals, then any others of this state."""
    return [*SCALES, *sorted(set(state) - set(SCALES))]


def checked_term(signal: str, value: object) -> tuple[str, str]:
    """Spell a signal and its level as they are stored, or say what is wrong with them."""
    signal, text = signal.strip().lower(), str(value).strip().lower()
    if not (_WORD.fullmatch(signal) and _WORD.fullmatch(text)):
        raise ValueError(f"{signal[:40]!r} and its level {text[:40]!r} must be short, plain words")
    if signal in SCALES and text not in (*SCALES[signal], UNKNOWN):
        raise ValueError(f"{signal} has no level {text!r}; it has {', '.join(SCALES[signal])}")
    return signal, text
