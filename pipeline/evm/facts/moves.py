"""Token moves, read from the standard events."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from pipeline.evm.facts.keys import (
    DEPOSIT,
    TRANSFER,
    TRANSFER_SINGLE,
    WITHDRAWAL,
    ZERO_ADDRESS,
    MoveKind,
)
from pipeline.evm.facts.text import Keys


@numba.njit(cache=True, nogil=True)
def token_moves(
    event: Keys,
    topic_count: NDArray[np.uint8],
    topic_address: Keys,
    words: NDArray[np.float64],
) -> tuple[Any, Any, Any, Any, Any]:
    """Return, for each log that is a move: its position, kind, payer, receiver and amount."""
    logs = np.empty(len(event), np.int64)
    kinds = np.empty(len(event), np.uint8)
    payers = np.empty(len(event), np.uint64)
    receivers = np.empty(len(event), np.uint64)
    amounts = np.empty(len(event), np.float64)
    nobody = np.uint64(ZERO_ADDRESS)
    found = 0
    for log in range(len(event)):
        payer, receiver, amount = topic_address[log, 0], topic_address[log, 1], words[log, 0]
        if event[log] == np.uint64(TRANSFER) and topic_count[log] == 3:
            kind = MoveKind.TOKEN.value
        elif event[log] == np.uint64(TRANSFER) and topic_count[log] == 4:
            kind, amount = MoveKind.NFT.value, 1.0
        elif event[log] == np.uint64(TRANSFER_SINGLE) and topic_count[log] == 4:
            kind, amount = MoveKind.NFT.value, words[log, 1]
            payer, receiver = receiver, topic_address[log, 2]
        elif event[log] == np.uint64(DEPOSIT) and topic_count[log] == 2:
            kind, payer, receiver = MoveKind.WRAP.value, nobody, payer
        elif event[log] == np.uint64(WITHDRAWAL) and topic_count[log] == 2:
            kind, receiver = MoveKind.UNWRAP.value, nobody
        else:
            continue
        if amount != amount:  # no data word
            continue
        logs[found], kinds[found], payers[found], receivers[found] = log, kind, payer, receiver
        amounts[found] = amount if amount >= 0 else amount + 2.0**256
        found += 1
    return logs[:found], kinds[:found], payers[:found], receivers[:found], amounts[:found]
