"""Kernels that list each transaction's behaviour features and the contracts it touched."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from pipeline.evm.facts.features import (
    KIND_SHIFT,
    MAX_FEATURES,
    UNKNOWN_LOGS,
    Call,
    FeatureType,
    Role,
)
from pipeline.evm.facts.keys import KEY_MULTIPLIER, NO_ADDRESS, ZERO_ADDRESS
from pipeline.evm.facts.text import Keys

Integers = NDArray[np.int64]

_FEATURES_WITHOUT_LOGS = 5
_POWERS_OF_TEN = np.array([10**power for power in range(78)], np.float64)


def scalar_features(
    *,
    created: NDArray[np.bool_],
    input_size: Integers,
    selector: Integers,
    gas_used: NDArray[np.float64],
    value: NDArray[np.float64],
    log_count: Integers,
    status: NDArray[np.int8],
) -> Keys:
    """Return the features that need no logs, shaped (rows, 5), with 0 where one is absent."""
    call = np.select(
        [created, input_size < 0, input_size == 0],
        [Call.CREATION, Call.UNKNOWN_INPUT, Call.NO_INPUT],
        Call.SHORT_INPUT,
    )
    # Comparisons and frexp are exact on every machine, which a logarithm is not.
    digits = np.searchsorted(_POWERS_OF_TEN, value, side="right")
    log_bits = np.where(log_count < 0, UNKNOWN_LOGS, np.frexp(log_count)[1])
    columns = (
        np.where(
            selector >= 0, _packed(FeatureType.SELECTOR, selector), _packed(FeatureType.CALL, call)
        ),
        np.where(np.isnan(gas_used), 0, _packed(FeatureType.GAS, np.frexp(gas_used)[1])),
        np.where(np.isnan(value), 0, _packed(FeatureType.VALUE, digits)),
        _packed(FeatureType.LOGS, log_bits),
        np.where(status == 0, int(FeatureType.FAILED) << KIND_SHIFT, 0),
    )
    return np.stack(columns, axis=1).astype(np.uint64)


def _packed(kind: FeatureType, details: NDArray[Any]) -> Integers:
    return details.astype(np.int64) | int(kind) << KIND_SHIFT


@inner
def _insert(items: Keys, start: int, end: int, item: Any) -> int:
    """Add to the sorted set `items[start:end]`, which keeps its smallest; return its new end."""
    at = end
    while at > start and items[at - 1] > item:
        at -= 1
    if (at > start and items[at - 1] == item) or at - start >= MAX_FEATURES:
        return end
    end = min(end + 1, start + MAX_FEATURES)
    for later in range(end - 1, at, -1):
        items[later] = items[later - 1]
    items[at] = item
    return end


@inner
def _role(party: Any, sender: Any, callee: Any) -> int:
    if party == np.uint64(ZERO_ADDRESS):
        return Role.ZERO.value
    if party == sender:
        return Role.SENDER.value
    return Role.CALLEE.value if party == callee else Role.OTHER.value


@inner
def _feature(kind: int, detail: Any) -> Any:
    return np.uint64(kind) << np.uint64(KIND_SHIFT) | np.uint64(detail)


@kernel
def behaviours(
    scalars: Keys,
    sender: Keys,
    callee: Keys,
    log_offsets: Integers,
    event: Keys,
    topic_count: NDArray[np.uint8],
    move_offsets: Integers,
    move_kind: NDArray[np.uint8],
    move_from: Keys,
    move_to: Keys,
) -> tuple[Keys, Integers, Keys]:
    """Return each row's sorted, distinct features, their offsets, and a hash of each set."""
    rows = len(sender)
    features = np.empty(_FEATURES_WITHOUT_LOGS * rows + 3 * len(event), np.uint64)
    offsets = np.zeros(rows + 1, np.int64)
    ids = np.empty(rows, np.uint64)
    for row in range(rows):
        start = end = offsets[row]
        for place in range(_FEATURES_WITHOUT_LOGS):
            if scalars[row, place]:
                end = _insert(features, start, end, scalars[row, place])
        for move in range(move_offsets[row], move_offsets[row + 1]):
            payer = _role(move_from[move], sender[row], callee[row])
            receiver = _role(move_to[move], sender[row], callee[row])
            roles = np.int64(move_kind[move]) << 8 | payer << 4 | receiver
            end = _insert(features, start, end, _feature(FeatureType.MOVE.value, np.uint64(roles)))
        for log in range(log_offsets[row], log_offsets[row + 1]):
            shape = event[log] >> np.uint64(16) << np.uint64(8) | np.uint64(topic_count[log])
            end = _insert(features, start, end, _feature(FeatureType.EVENT.value, shape))
            if log > log_offsets[row]:
                pair = event[log - 1] >> np.uint64(36) << np.uint64(28)
                pair |= event[log] >> np.uint64(36)
                end = _insert(features, start, end, _feature(FeatureType.PAIR.value, pair))
        digest = np.uint64(0)
        for at in range(start, end):
            digest = (digest ^ features[at]) * np.uint64(KEY_MULTIPLIER)
            digest = (digest ^ digest >> np.uint64(32)) * np.uint64(KEY_MULTIPLIER)
            digest ^= digest >> np.uint64(29)
        # Below 2**63, so that any SQL engine reads it, and never 0, which usearch reserves.
        ids[row] = digest >> np.uint64(1) | np.uint64(1)
        offsets[row + 1] = end
    return features[: offsets[rows]], offsets, ids


@kernel
def touched_contracts(callee: Keys, log_offsets: Integers, emitter: Keys) -> tuple[Keys, Integers]:
    """Return each row's callee and log emitters as a sorted set, and their offsets."""
    contracts = np.empty(len(callee) + len(emitter), np.uint64)
    offsets = np.zeros(len(callee) + 1, np.int64)
    for row in range(len(callee)):
        start = end = offsets[row]
        if callee[row] != np.uint64(NO_ADDRESS):
            end = _insert(contracts, start, end, callee[row])
        for log in range(log_offsets[row], log_offsets[row + 1]):
            end = _insert(contracts, start, end, emitter[log])
        offsets[row + 1] = end
    return contracts[: offsets[len(callee)]], offsets
