"""The features of a behaviour. They hold no address, and only fields that every source has.

A feature is one uint64 that describes itself: its kind in the top byte, its detail below.

=========  ==============================================================================
CALL       0 no input, 1 creation, 2 input shorter than a selector, 3 input unknown
SELECTOR   the four bytes
GAS        bit length of the gas used
VALUE      decimal digits of the wei sent; 0 for none
LOGS       bit length of the log count; `UNKNOWN_LOGS` if the source had no receipt
FAILED     0
MOVE       move kind << 8 | payer's role << 4 | receiver's role
EVENT      first six bytes of topic 0 << 8 | topic count
PAIR       first 28 bits of one topic 0 << 28 | first 28 bits of the next log's
=========  ==============================================================================

Fee legs and logs of the native coin are left out, and no feature comes from a trace.
Any change here changes stored fingerprints: raise `ENCODER_VERSION`.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.facts.keys import MoveKind

ENCODER_VERSION = 2

KIND_SHIFT = 56
UNKNOWN_LOGS = 255
# A row keeps its smallest features, so a huge transaction loses pairs first.
MAX_FEATURES = 255


class FeatureType(IntEnum):
    CALL = 1
    SELECTOR = 2
    GAS = 3
    VALUE = 4
    LOGS = 5
    FAILED = 6
    MOVE = 7
    EVENT = 8
    PAIR = 9


class Call(IntEnum):
    NO_INPUT = 0
    CREATION = 1
    SHORT_INPUT = 2
    UNKNOWN_INPUT = 3


class Role(IntEnum):
    SENDER = 0
    CALLEE = 1
    ZERO = 2
    OTHER = 3


# Gas, value and token moves have a few levels that every chain soon shows; they are never news.
STEP_TYPES = (FeatureType.SELECTOR, FeatureType.EVENT)
# Sizes and orderings vary between two uses of one function, and pairs repeat their events.
FEATURE_WORTH = {
    FeatureType.CALL: 1.0,
    FeatureType.SELECTOR: 2.0,
    FeatureType.GAS: 0.25,
    FeatureType.VALUE: 0.25,
    FeatureType.LOGS: 0.25,
    FeatureType.FAILED: 1.0,
    FeatureType.MOVE: 0.5,
    FeatureType.EVENT: 1.0,
    FeatureType.PAIR: 0.25,
}
_WORTH_BY_TYPE = np.bincount(list(FEATURE_WORTH), list(FEATURE_WORTH.values()), 256)

_CALLS = ("no input", "contract creation", "input without a selector", "input unknown")
_ROLES = ("the sender", "the callee", "the zero address", "a third party")


def feature(kind: FeatureType, detail: int = 0) -> int:
    return kind << KIND_SHIFT | detail


def event_feature(topic0: str, topic_count: int) -> int:
    return feature(FeatureType.EVENT, int(topic0[2:14], 16) << 8 | topic_count)


def split(packed: int) -> tuple[FeatureType, int]:
    """Return a feature's kind and detail."""
    return FeatureType(packed >> KIND_SHIFT), packed & (1 << KIND_SHIFT) - 1


def worth_of(features: NDArray[np.uint64]) -> NDArray[np.float64]:
    """How much each feature's type says of what a transaction does."""
    return np.asarray(_WORTH_BY_TYPE[features >> np.uint64(KIND_SHIFT)], np.float64)


def describe(
    packed: int,
    *,
    selector_name: Callable[[str], str | None] = lambda _: None,
    event_name: Callable[[str], str | None] = lambda _: None,
) -> str:
    """Say a feature in words. `event_name` is given a 0x prefix of topic 0, 7 digits or more.

    >>> describe(feature(FeatureType.GAS, 17)), describe(feature(FeatureType.SELECTOR, 0xA9059CBB))
    ('gas 65,536 to 131,071', 'calls 0xa9059cbb')
    """

    def event(prefix: int, digits: int) -> str:
        text = f"0x{prefix:0{digits}x}"
        return (event_name(text) or f"{text}…") if prefix else "an unnamed event"

    kind, detail = split(int(packed))
    match kind:
        case FeatureType.CALL:
            return _CALLS[detail]
        case FeatureType.SELECTOR:
            return f"calls {selector_name(f'0x{detail:08x}') or f'0x{detail:08x}'}"
        case FeatureType.GAS:
            return f"gas {_bit_range(detail)}"
        case FeatureType.VALUE:
            return _describe_value(detail)
        case FeatureType.LOGS:
            return _describe_logs(detail)
        case FeatureType.FAILED:
            return "failed"
        case FeatureType.MOVE:
            return _describe_move(MoveKind(detail >> 8), detail >> 4 & 15, detail & 15)
        case FeatureType.EVENT:
            return f"emits {event(detail >> 8, 12)}"
        case FeatureType.PAIR:
            return f"{event(detail >> 28, 7)} then {event(detail & (1 << 28) - 1, 7)}"


def _bit_range(bits: int) -> str:
    return str(bits) if bits < 2 else f"{1 << bits - 1:,} to {(1 << bits) - 1:,}"


def _describe_logs(bits: int) -> str:
    if bits == UNKNOWN_LOGS:
        return "logs unknown"
    return ("no logs", "1 log")[bits] if bits < 2 else f"{_bit_range(bits)} logs"


def _describe_value(digits: int) -> str:
    if digits == 0:
        return "no value sent"
    return f"value {10.0 ** (digits - 19):,g} to {10.0 ** (digits - 18):,g}"


def _describe_move(kind: MoveKind, payer: int, receiver: int) -> str:
    if kind == MoveKind.WRAP:
        return f"{_ROLES[receiver]} wraps"
    if kind == MoveKind.UNWRAP:
        return f"{_ROLES[payer]} unwraps"
    asset = "NFT" if kind == MoveKind.NFT else "token"
    if payer == Role.ZERO:
        return f"{asset} minted to {_ROLES[receiver]}"
    if receiver == Role.ZERO:
        return f"{asset} burned by {_ROLES[payer]}"
    return f"{asset} from {_ROLES[payer]} to {_ROLES[receiver]}"
