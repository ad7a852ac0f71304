"""What one call says of the contract that it calls, from its kind and its transfers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from pipeline.evm import events
from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import ZERO_ADDRESS, MoveKind, event_key
from pipeline.evm.kinds import CODES, Kind

FAMILIES = ("tokens", "routers", "lenders", "bridges", "bots")
TOKENS, ROUTERS, LENDERS, BRIDGES, BOTS, OTHER = range(6)
NO_VOTE = -1

_TRANSFER, _TRANSFER_FROM, _APPROVE = 0xA9059CBB, 0x23B872DD, 0x095EA7B3
_TOKEN_EVENTS = tuple(
    np.uint64(event_key(events.topic(f"{name}(address,address,uint256)")))
    for name in ("Transfer", "Approval")
)
_SWAPS, _LOANS, _WALLETS = (
    np.array([event_key(topic) for topic in events.topics(*roles)], np.uint64)
    for roles in (["swap"], events.LENDING, ["multisig", "operation"])
)
# Some bots pass an argument as a few wei. In the coin's smallest unit, a payment is far more.
_PAYMENT = 1e14
_LONGEST = 256  # logs; this bounds the search for each party among them

_FAILED, _SWAP, _WRAP, _BRIDGE = (
    CODES[k] for k in (Kind.FAILED, Kind.SWAP, Kind.WRAP, Kind.BRIDGE)
)
_LENDING, _LIQUIDATION = CODES[Kind.LENDING], CODES[Kind.LIQUIDATION]
_ARBITRAGE, _SANDWICH = CODES[Kind.ARBITRAGE], CODES[Kind.SANDWICH]
_TOKEN_MOVE, _ZERO = int(MoveKind.TOKEN), np.uint64(ZERO_ADDRESS)


class _Calls(NamedTuple):
    """The columns of `Facts` that a vote reads."""

    kind: Any
    sender: Any
    callee: Any
    coin: Any
    created: Any
    selector: Any
    value: Any
    log_count: Any
    log_offsets: Any
    log_address: Any
    log_event: Any
    log_topic_count: Any
    move_offsets: Any
    move_kind: Any
    move_from: Any
    move_to: Any


def votes_of(facts: Facts) -> NDArray[np.int64]:
    return _votes(_Calls(*(getattr(facts, name) for name in _Calls._fields)))


@kernel
def _votes(calls: _Calls) -> NDArray[np.int64]:
    votes = np.empty(len(calls.kind), np.int64)
    for row in range(len(votes)):
        kind, selector = calls.kind[row], calls.selector[row]
        token = pool = lender = wallet = False
        for log in range(calls.log_offsets[row], calls.log_offsets[row + 1]):
            if calls.log_address[log] == calls.callee[row]:
                event = calls.log_event[log]
                token |= calls.log_topic_count[log] == 3 and event in _TOKEN_EVENTS
                pool |= _among(event, _SWAPS, 0, len(_SWAPS))
                lender |= _among(event, _LOANS, 0, len(_LOANS))
                wallet |= _among(event, _WALLETS, 0, len(_WALLETS))
        # A call that logs nothing may be a bot's that found no chance, or a payment to a person.
        if calls.created[row] or kind < 0 or kind == _FAILED or calls.log_count[row] <= 0:
            votes[row] = NO_VOTE
        elif token and selector in (_TRANSFER, _TRANSFER_FROM, _APPROVE):
            votes[row] = TOKENS
        elif wallet or calls.log_count[row] > _LONGEST:
            votes[row] = OTHER
        elif kind == _WRAP and calls.callee[row] == calls.coin[row]:
            votes[row] = TOKENS
        elif lender and kind in (_LENDING, _LIQUIDATION):
            votes[row] = LENDERS
        elif kind == _BRIDGE:
            votes[row] = BRIDGES
        elif kind in (_ARBITRAGE, _SANDWICH, _LIQUIDATION, _SWAP) and not (pool or token):
            votes[row] = _trader(calls, row)
        else:
            votes[row] = OTHER
    return votes


@inner
def _trader(calls: _Calls, row: int) -> int:
    """A router trades its sender's money. A bot trades its own, and only with pools."""
    sender, callee = calls.sender[row], calls.callee[row]
    first, last = calls.log_offsets[row], calls.log_offsets[row + 1]
    paid, holds, strangers = calls.value[row] >= _PAYMENT, False, False
    for move in range(calls.move_offsets[row], calls.move_offsets[row + 1]):
        if calls.move_kind[move] == _TOKEN_MOVE:
            paid |= calls.move_from[move] == sender
            for party in (calls.move_from[move], calls.move_to[move]):
                holds |= party == callee
                if party not in (callee, _ZERO):
                    strangers |= not _among(party, calls.log_address, first, last)
    if calls.kind[row] != _SWAP:
        return BOTS if holds and not paid else OTHER
    return ROUTERS if paid else BOTS if holds and not strangers else OTHER


@inner
def _among(key: np.uint64, keys: NDArray[np.uint64], first: int, last: int) -> bool:
    found = False
    for place in range(first, last):
        found |= keys[place] == key
    return found
