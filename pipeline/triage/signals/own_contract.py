"""The sender acts on other contracts through one that it has only just deployed.

An exploit usually needs code of its own, written for the occasion. Ordinary users call other
people's contracts, and developers mostly set up their own, which then logs its own events.
"""

import numpy as np

from pipeline.facts.keys import MoveKind
from pipeline.triage.deployments import LOOK_BACK
from pipeline.triage.ragged import marked, ramp
from pipeline.triage.scene import Scene
from pipeline.triage.signals.base import Reading, Signal


class OwnContract(Signal):
    name = "own_contract"

    def measure(self, scene: Scene) -> Reading:
        facts, ago = scene.facts, scene.deployed_ago
        foreign = facts.move_token != scene.callee[scene.move_row]
        foreign &= (facts.move_kind != MoveKind.NFT) | ~facts.created[scene.move_row]
        moves_tokens = marked(scene.move_row[foreign], len(scene))
        # Work with no logs may be moving ether, which receipts do not show.
        silent = np.where(facts.created, 0.0, 0.5)
        reach = np.where(moves_tokens, 1.0, np.where(scene.others_log, silent + 0.25, silent))
        reach *= np.where(scene.callee_logs, 0.4, 1.0)
        recent = (ago >= 0) * (1 - 0.4 * ramp(ago, 8, LOOK_BACK))
        return Reading(reach * recent, {"ago": ago})
