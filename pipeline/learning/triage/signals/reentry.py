"""The actor's code calls back into a contract that is still in the middle of a call.

Lenders and pools invite callbacks, so this counts only a way back in that none of them offers:
from the hook that receives coin or tokens, or into the very function that is running.
"""

import numpy as np

from hdc.compiling import kernel
from pipeline.evm.events import topic
from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.flows import on_actors_side
from pipeline.learning.triage.ragged import Flags, Integers, Keys, picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal
from pipeline.learning.triage.traces import NO_SELECTOR

_HOOK_SIGNATURES = (
    "onERC721Received(address,address,uint256,bytes)",
    "onERC1155Received(address,address,uint256,uint256,bytes)",
    "onERC1155BatchReceived(address,address,uint256[],uint256[],bytes)",
    "tokensReceived(address,address,address,uint256,bytes,bytes)",
    "tokensToSend(address,address,address,uint256,bytes,bytes)",
    "onTokenTransfer(address,uint256,bytes)",
)
_HOOKS = np.array([NO_SELECTOR, *(int(topic(s)[:10], 16) for s in _HOOK_SIGNATURES)], np.uint64)


class Reentry(Signal):
    name = "reentry"

    def measure(self, context: SignalContext) -> Reading:
        if not context.facts.traced.any():
            return Reading(np.zeros(len(context)), {"call": np.zeros(len(context))})
        calls = context.calls
        own = on_actors_side(context.facts, context.agent, calls.row, calls.callee)
        hook = np.isin(calls.selector, _HOOKS)
        again = _reenters(calls.depth, calls.callee, calls.selector, calls.plain, own, hook)
        strength, call = strongest(again.astype(np.float64), calls.row, len(context))
        return Reading(strength, {"call": picked(calls.index, call)})


@kernel
def _reenters(
    depth: Integers, callee: Keys, selector: Keys, plain: Flags, own: Flags, hook: Flags
) -> Flags:
    again, parent = np.zeros(len(depth), np.bool_), np.full(len(depth), -1)
    for call in range(len(depth)):
        above = call - 1
        while above >= 0 and depth[above] >= depth[call]:
            above = parent[above]
        parent[call] = above
        through_own = through_hook = False
        while above >= 0 and plain[call] and not own[call]:
            if through_own and plain[above] and callee[above] == callee[call]:
                again[call] |= through_hook or selector[above] == selector[call]
            through_own |= own[above]
            through_hook |= own[above] and hook[above] and plain[above]
            above = parent[above]
    return again
