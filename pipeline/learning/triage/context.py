"""What every signal sees: the facts of some rows, set against the history that signals share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import NO_ADDRESS, MoveKind
from pipeline.evm.facts.ways import Ways
from pipeline.evm.kinds import CODES, Kind
from pipeline.learning.triage.baselines import Baselines, Usual
from pipeline.learning.triage.deployments import deployed_by
from pipeline.learning.triage.flows import Flows, among, net_flows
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
from pipeline.learning.triage.traces import Calls

Arrays = dict[str, NDArray[Any]]

# The spread of a token's log-amounts until it shows its own.
AMOUNT_SPREAD = 2.5

# At first everything is new, so being new counts in full only after this many rows.
_MATURE_ROWS = 1000
# Past this many calls a contract is established, whoever deployed it.
_ESTABLISHED_CALLS = 8
_BUSY_GAS = 300_000
_DUST_WEI = 1e15
_LOW_USD, _HIGH_USD = 1e4, 3e7
_YOUNG_OPERATIONS = 8
# Exchanges sweep their deposit addresses from accounts that have sent this many transactions.
_VETERAN_NONCE = 1000
# In these kinds a mechanism accounts for who gained and who lost.
_ORDINARY = (
    *(Kind.SWAP, Kind.ARBITRAGE, Kind.SANDWICH, Kind.LIQUIDATION, Kind.LENDING),
    *(Kind.LIQUIDITY, Kind.STAKING, Kind.WRAP, Kind.LAUNCH),
)


def weight_of_dollars(usd: Floats) -> Floats:
    """Place dollars in [0, 1] by their order of magnitude; an unknown sum gives 0."""
    return ramp(np.log1p(usd), np.log(_LOW_USD), np.log(_HIGH_USD))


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

    def is_kind(self, *kinds: Kind) -> Flags:
        return np.isin(self.facts.kind, [CODES[kind] for kind in kinds])

    @cached_property
    def calls(self) -> Calls:
        return Calls.of(self.facts)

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
    def unaccounted(self) -> Floats:
        """What a gain or a loss counts for: half if an ordinary kind accounts for it.

        An exploit borrows and swaps too, so no kind speaks for the actor's own or unknown code.
        """
        sweeps = self.is_kind(Kind.TRANSFER) & (self.facts.actor_nonce >= _VETERAN_NONCE)
        ordinary = self.is_kind(*_ORDINARY) | sweeps
        return np.where(ordinary & (self.agent == self.facts.actor), 0.5, 1.0)

    @cached_property
    def unpaid(self) -> Floats:
        """The same, and also half if the actor paid, as in a trade or a withdrawal."""
        paid = self.actor_paid & ~self.is_kind(Kind.UNEXPLAINED_GAIN)
        return np.minimum(np.where(paid, 0.5, 1.0), self.unaccounted)

    @cached_property
    def losses(self) -> Flags:
        """The flows of coin or tokens that someone other than the actor lost."""
        flows = self.flows
        losses = (flows.net < 0) & flows.fungible & ~flows.by_actor & ~flows.unseen_source
        # A bundler or a system pays by its own choice.
        return np.asarray(losses & (flows.party != self.facts.sender[flows.row]))

    @cached_property
    def silent_losses(self) -> Flags:
        """The losses of those who got nothing back, were not the callee and logged nothing."""
        facts, flows = self.facts, self.flows
        silent: Flags = self.losses & flows.one_way & (flows.party != facts.callee[flows.row])
        at = np.flatnonzero(silent)
        logs = np.flatnonzero(marked(flows.row[at], len(self))[self.log_row])
        emitters = self.log_row[logs], facts.log_address[logs]
        silent[at] = ~among(flows.row[at], flows.party[at], *emitters)
        return silent

    @cached_property
    def new_account_takes(self) -> Flags:
        """Whether a new ERC-4337 account is paid by a silent party, and pays nothing.

        Such an account is its owner's new code, as a contract that a sender has just deployed is.
        """
        facts, flows = self.facts, self.flows
        new: Flags = (facts.actor != facts.sender) & (facts.actor_nonce < _YOUNG_OPERATIONS)
        if not new.any():
            return new
        token = facts.move_token[flows.move]
        got = np.flatnonzero(
            (flows.party == facts.actor[flows.row]) & (flows.net > 0) & flows.one_way
        )
        lost = self.silent_losses
        taken = among(flows.row[got], token[got], flows.row[lost], token[lost])
        return new & marked(flows.row[got[taken & ~(self.flow_usd[got] < _LOW_USD)]], len(self))

    @cached_property
    def flow_usd(self) -> Floats:
        """The dollars of each flow, without its sign."""
        return self._usd(self.flows.move, np.abs(self.flows.net))

    def _usd(self, moves: Integers | slice, amounts: Floats) -> Floats:
        # An amount beyond its price's limit is worth at least what the limit is.
        return np.minimum(amounts, self.facts.move_limit[moves]) * self.facts.move_price[moves]

    @cached_property
    def log_gas(self) -> Floats:
        return np.log1p(self.facts.gas_used)

    @cached_property
    def move_size(self) -> Floats:
        """How large each move is, in dollars and for its token, in [0, 1]; 0 for an NFT."""
        amounts = self.facts.move_amount
        return self._size(self.token, amounts, self._usd(slice(None), amounts))

    @cached_property
    def flow_size(self) -> Floats:
        """The same for each net flow."""
        usual = Usual(*(column[self.flows.move] for column in self.token))
        return self._size(usual, np.abs(self.flows.net), self.flow_usd)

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
    def _size(usual: Usual, amounts: Floats, usd: Floats) -> Floats:
        # With no price, how much a token is used stands in for whether it is worth anything.
        standing = 0.5 + 0.5 * ramp(np.log1p(usual.seen), 0, 6)
        outsized = standing * ramp(usual.excess(np.log1p(amounts), AMOUNT_SPREAD), 0.5, 4)
        return np.where(np.isnan(usd), outsized, (weight_of_dollars(usd) + outsized) / 2)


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
