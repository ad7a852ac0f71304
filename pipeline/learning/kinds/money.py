"""What each row did to the money of its actor's side, and of everyone else."""

from functools import cached_property

import numpy as np

from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import NO_ADDRESS, ZERO_ADDRESS, MoveKind
from pipeline.learning.kinds.roles import Roles
from pipeline.learning.triage.flows import among, net_flows
from pipeline.learning.triage.ragged import (
    Flags,
    Floats,
    Integers,
    Keys,
    first_match,
    marked,
    owners,
)

# A loss this small a part of what passed through is left over from a route, not a payment.
_RESIDUE = 1e-3
_DUST_WEI = 1e12


class Money:
    """Masks such as `paid` have an entry for each net flow; methods sum them up by row.

    Prices are first read for the dollars, so `facts` may get them until then.
    """

    def __init__(self, facts: Facts) -> None:
        self.facts, self.roles, self.move_row = facts, Roles(facts), owners(facts.move_offsets)
        agent = self._agents()
        self.through_contract = agent != facts.actor
        self.flows = flows = net_flows(facts, self.move_row, agent)
        coin = facts.move_kind[flows.move] >= MoveKind.WRAP
        least = np.maximum(_RESIDUE * facts.move_amount[flows.move], coin * _DUST_WEI)
        self.gains, self.losses = flows.net > 0, -flows.net > least
        gainer = self.of_holders(self.gains)
        loser = self.of_holders(self.losses)
        # Coin that another contract wrapped out of sight came from the actor.
        ours = flows.by_actor | flows.unseen_source
        self.paid, self.got = self.losses & ours, self.gains & flows.by_actor
        self.taken = self.losses & ~ours & flows.fungible
        self.robbed = self.taken & ~gainer  # and nothing came back
        self.handed = self.gains & ~ours & ~loser  # and nothing was given for it
        self.traded = self.losses & ~ours & gainer
        swaps = self.roles.logs("swap")
        self.pools = self.emitters(swaps)
        self.swaps = np.bincount(self.roles.log_row[swaps], minlength=len(facts))
        self.share = self._shares()

    @cached_property
    def usd(self) -> Floats:
        return self.facts.usd(self.flows.move, np.abs(self.flows.net))

    @cached_property
    def move_usd(self) -> Floats:
        return self.facts.move_usd

    def _agents(self) -> Keys:
        """A callee that is handed assets and logs nothing acts for the actor."""
        facts, log_row = self.facts, self.roles.log_row
        logs = self.any(facts.log_address == facts.callee[log_row], log_row)
        handed = self.any(facts.move_to == facts.callee[self.move_row], self.move_row)
        acts = (facts.created | (facts.input_size > 0) & ~logs & handed) & (
            facts.actor == facts.sender
        )
        return np.where(acts & (facts.callee != NO_ADDRESS), facts.callee, facts.actor)

    def any(self, mask: Flags, row: Integers | None = None) -> Flags:
        """Whether each row has a marked flow; or, given their rows, a marked item."""
        return marked((self.flows.row if row is None else row)[mask], len(self.facts))

    def count(self, mask: Flags) -> Integers:
        return np.bincount(self.flows.row[mask], minlength=len(self.facts))

    def of_holders(self, mask: Flags) -> Flags:
        """Whether each flow's party has a marked flow in that row."""
        holder = self.flows.holder
        return marked(holder[mask], 2 * len(self.move_row))[holder]

    def total(self, mask: Flags) -> Floats:
        """Each row's dollars in the marked flows that have a price."""
        mask = mask & ~np.isnan(self.usd)
        return np.bincount(self.flows.row[mask], self.usd[mask], len(self.facts)).astype(float)

    def largest(self, values: Floats, row: Integers) -> Floats:
        """Each row's largest known value, or NaN."""
        best = np.full(len(self.facts), np.nan)
        np.fmax.at(best, row, values)
        return best

    def emitters(self, logs: Integers) -> Flags:
        """Whether each flow's party emitted one of these logs in that row."""
        flows = self.flows
        return among(flows.row, flows.party, self.roles.log_row[logs], self.facts.log_address[logs])

    @cached_property
    def minted(self) -> Flags:
        """Whether each row mints a fungible token, other than by wrapping."""
        facts = self.facts
        mints = (facts.move_from == ZERO_ADDRESS) & (facts.move_kind == MoveKind.TOKEN)
        return self.any(mints, self.move_row)

    def _shares(self) -> Floats:
        """Each flow as a part of its asset's largest transfer in that row."""
        facts = self.facts
        asset = first_match(facts.move_token, facts.move_token, facts.move_offsets)
        most = np.zeros(len(asset))
        np.maximum.at(most, asset, facts.move_amount)
        return np.asarray(np.abs(self.flows.net) / most[asset[self.flows.move]])

    def at_stake(self) -> Floats:
        """The most that one party gained or lost; NaN if nothing that moved has a price."""
        flows, known = self.flows, ~np.isnan(self.usd)
        side = (2 * flows.holder + self.gains)[known]
        most = self.largest(
            np.bincount(side, self.usd[known]).astype(float)[side], flows.row[known]
        )
        # What the actor hands to its own contract nets to nothing, yet it has moved.
        return np.where(np.isnan(most), self.largest(self.move_usd, self.move_row), most)
