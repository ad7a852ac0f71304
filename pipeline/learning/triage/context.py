"""What every signal sees: the facts of some rows, set against the history that signals share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import NO_ADDRESS, MoveKind
from pipeline.evm.facts.ways import Ways
from pipeline.learning.triage.baselines import Baselines, Usual
from pipeline.learning.triage.deployments import deployed_by
from pipeline.learning.triage.flows import Flows, net_flows
from pipeline.learning.triage.ragged import (
    Flags,
    Floats,
    Integers,
    Keys,
    first_match,
    marked,
    owners,
    paired,
    ramp,
)

Arrays = dict[str, NDArray[Any]]

# The spread of a token's log-amounts until it shows its own.
AMOUNT_SPREAD = 2.5

# At first everything is new, so being new counts in full only after this many rows.
_MATURE_ROWS = 1000
# Past this many calls a contract is established, whoever deployed it.
_ESTABLISHED_CALLS = 8
_BUSY_GAS = 300_000
_DUST_WEI = 1e15


@dataclass(frozen=True, eq=False)
class SignalContext:
    """A row's values depend only on that row and earlier ones."""

    facts: Facts
    protocol: Keys
    rows: Integers  # 0, 1, 2, ...
    maturity: Floats  # from 0 at the first row ever seen to 1
    callee: Keys  # for a creation, the new contract, even if the source did not name it
    is_call: Flags  # has input, and is no creation
    earlier_calls: Floats  # to this callee
    deployed_ago: Integers  # in the sender's transactions, if it deployed the callee; else -1
    callee_logs: Flags
    others_log: Flags
    log_row: Integers
    move_row: Integers
    token: Usual  # for each move, the log-amounts of its token

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def agent(self) -> Keys:
        """The callee, if it is the sender's own or is new and silent; else the actor."""
        facts = self.facts
        unknown = self.is_call & (self.earlier_calls == 0) & ~self.callee_logs
        own = ((self.deployed_ago >= 0) | unknown) & (facts.actor == facts.sender)
        return np.where(own, self.callee, facts.actor)

    @cached_property
    def flows(self) -> Flows:
        return net_flows(self.facts, self.move_row, self.agent)

    @cached_property
    def payments(self) -> Flags:
        """The flows that are an actor's losses, but for dust of the native coin."""
        flows = self.flows
        coin = self.facts.move_kind[flows.move] >= MoveKind.COIN
        return flows.by_actor & (flows.net < np.where(coin, -_DUST_WEI, 0))

    @cached_property
    def paid_unseen(self) -> Flags:
        """Whether ether was sent, and no trace shows if it came back."""
        return (self.facts.value >= _DUST_WEI) & ~self.facts.traced

    @cached_property
    def actor_paid(self) -> Flags:
        return marked(self.flows.row[self.payments], len(self)) | self.paid_unseen

    @cached_property
    def unpaid(self) -> Floats:
        """What value moved counts for: half if the actor paid, as in a trade or a withdrawal."""
        return np.where(self.actor_paid, 0.5, 1.0)

    @cached_property
    def log_gas(self) -> Floats:
        return np.log1p(self.facts.gas_used)

    @cached_property
    def move_size(self) -> Floats:
        """How outsized each move is for its token, in [0, 1]; 0 for an NFT."""
        return self._size(self.token, self.facts.move_amount)

    @cached_property
    def flow_size(self) -> Floats:
        """The same for each net flow."""
        usual = Usual(*(column[self.flows.move] for column in self.token))
        return self._size(usual, np.abs(self.flows.net))

    @cached_property
    def routes(self) -> tuple[Integers, Integers]:
        """For each move, its row's first move of that token the same way, and back (or -1)."""
        facts = self.facts
        token = facts.move_token + (facts.move_kind >= MoveKind.COIN)  # the coin goes its own ways
        there = paired(paired(token, facts.move_from), facts.move_to)
        back = paired(paired(token, facts.move_to), facts.move_from)
        offsets = facts.move_offsets
        return first_match(there, there, offsets), first_match(there, back, offsets)

    @staticmethod
    def _size(usual: Usual, amounts: Floats) -> Floats:
        # With no prices, how much a token is used stands in for whether it is worth anything.
        standing = 0.5 + 0.5 * ramp(np.log1p(usual.seen), 0, 6)
        return standing * ramp(usual.excess(np.log1p(amounts), AMOUNT_SPREAD), 0.5, 4)


class History:
    """The contracts called and the token amounts moved so far on one chain."""

    def __init__(self) -> None:
        self._rows = np.zeros(1, np.int64)
        self._callees = Baselines(bits=18)
        self._tokens = Baselines(bits=15)

    def arrays(self) -> Arrays:
        return {"rows": self._rows, "callees": self._callees.cells, "tokens": self._tokens.cells}

    def observe(self, facts: Facts, protocol: Keys) -> SignalContext:
        """Set each row against the rows before it, and learn it."""
        count, rows = len(facts), np.arange(len(facts))
        maturity = ramp(self._rows[0] + rows, 0, _MATURE_ROWS)
        self._rows += count
        is_call = (facts.input_size > 0) & ~facts.created & (facts.callee != NO_ADDRESS)
        calls = self._callees.observe(facts.callee, np.zeros(count), rows, is_call).seen

        log_row, move_row = owners(facts.log_offsets), owners(facts.move_offsets)
        telling = ~facts.log_bookkeeping
        busy = marked(log_row[telling & (facts.log_address != facts.callee[log_row])], count)
        busy |= facts.gas_used >= _BUSY_GAS
        suspects = facts.created | (is_call & busy & (calls < _ESTABLISHED_CALLS))
        callee, deployed_ago = _find_deployments(facts, suspects)
        by_callee = facts.log_address == callee[log_row]
        return SignalContext(
            facts=facts,
            protocol=protocol,
            rows=rows,
            maturity=maturity,
            callee=callee,
            is_call=is_call,
            earlier_calls=calls,
            deployed_ago=deployed_ago,
            callee_logs=marked(log_row[by_callee], count),
            others_log=marked(log_row[telling & ~by_callee], count),
            log_row=log_row,
            move_row=move_row,
            token=self._observe_tokens(facts, move_row),
        )

    def _observe_tokens(self, facts: Facts, move_row: Integers) -> Usual:
        # Only a row's first move of a token is learned, so one airdrop cannot redefine "usual".
        first = first_match(facts.move_token, facts.move_token, facts.move_offsets)
        fungible = facts.move_kind != MoveKind.NFT
        learn = (first == np.arange(len(first))) & fungible & (facts.move_amount > 0)
        return self._tokens.observe(facts.move_token, np.log1p(facts.move_amount), move_row, learn)


def _find_deployments(facts: Facts, suspects: Flags) -> tuple[Keys, Integers]:
    """Each row's callee, and for the suspects how long ago their sender deployed it."""
    callee, deployed_ago = facts.callee.copy(), np.where(facts.created, 0, -1)
    rows = np.flatnonzero(suspects & (facts.nonce < 2**53) & (facts.actor == facts.sender))
    if len(rows):
        nonces = facts.nonce[rows].astype(np.int64)
        zksync = Ways(facts.chains, facts.chain_id).has("creation", "zksync", rows)
        deployed = deployed_by(facts.transactions["from_address"], rows, nonces, zksync)
        callee[rows] = np.where(callee[rows] == NO_ADDRESS, deployed[:, 0], callee[rows])
        matches = deployed == callee[rows, None]
        deployed_ago[rows] = np.where(matches.any(1), matches.argmax(1), deployed_ago[rows])
    return callee, deployed_ago
