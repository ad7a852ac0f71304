"""Whether a row is worth an alert at all, and how grave it is."""

from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.facts.columns import Facts
from pipeline.evm.kinds import CODES, Kind
from pipeline.learning.triage.ragged import Flags, Floats, Integers, owners
from storage.types.values import SEVERITIES

WARNING, CRITICAL = SEVERITIES.index("warning"), SEVERITIES.index("critical")

# These say who or what is new, not that anything happened.
CIRCUMSTANTIAL: Final = ("newcomer", "novelty", "surprise", "prediction", "burst", "heuristic")
_DEED_POINTS: Final = 3.0
_STRONG_POINTS, _GRAVE_POINTS = 12.0, 15.0
_PETTY_USD, _LARGE_USD, _HUGE_USD = 1e3, 1e5, 1e6
_HUGE_LENIENCE: Final = 10

# In these, what a party pays is the price of something.
_EXCHANGES: Final = (
    *(Kind.SWAP, Kind.ARBITRAGE, Kind.SANDWICH, Kind.LIQUIDATION),
    *(Kind.LENDING, Kind.LIQUIDITY, Kind.STAKING, Kind.WRAP),
)


class Stakes(NamedTuple):
    worthy: Flags  # it clears the floor
    severity: Integers  # a place in `SEVERITIES`
    loss: Floats  # the dollars that left someone other than the actor, in no exchange


def stakes_of(
    facts: Facts,
    points: Floats,
    circumstantial: Floats,
    rarity: NDArray[np.float32],
    min_rarity: float,
) -> Stakes:
    """`points` leave out a watch's, and `circumstantial` is the part of them that shows no deed."""
    loss, usd = _losses(facts), facts.at_stake
    strong, huge = points >= _STRONG_POINTS, loss >= _HUGE_USD
    # Strong rows need not be rare: a busy bot, or a file of incidents, would hide them.
    rare = strong | (rarity >= np.where(huge, min_rarity / _HUGE_LENIENCE, min_rarity))
    worthy = rare & (points - circumstantial >= _DEED_POINTS) | (min_rarity == 0)
    gain, control = (facts.kind == CODES[kind] for kind in (Kind.UNEXPLAINED_GAIN, Kind.CONTROL))
    critical = (points >= _GRAVE_POINTS) & ~(usd < _PETTY_USD)
    critical |= strong & (huge | control) | gain & (usd >= _LARGE_USD)
    severity = np.where(critical, CRITICAL, np.where(strong | huge | gain | control, WARNING, 0))
    return Stakes(worthy, severity, loss)


def points_of(columns: Mapping[str, NDArray[np.float32]], weights: Mapping[str, float]) -> Floats:
    """Sum the points of these columns, which are at least one."""
    return np.asarray(sum(np.float64(weight) * columns[name] for name, weight in weights.items()))


def is_exchange(kinds: NDArray[np.int8]) -> Flags:
    return _IS_EXCHANGE[kinds]


# The last place is for an unknown kind, -1.
_IS_EXCHANGE: Final = np.array([*(kind in _EXCHANGES for kind in CODES), False])


def _losses(facts: Facts) -> Floats:
    row, usd = owners(facts.move_offsets), np.fmax(facts.move_usd, 0)
    from_others = np.bincount(row, usd * (facts.move_from != facts.actor[row]), len(facts))
    return np.minimum(from_others, np.fmax(facts.at_stake, 0)) * ~is_exchange(facts.kind)
