"""One signal on one stored row, and what its details point to.

A detail only says which transfer or party is meant. Each figure comes from the exact decoder, so
it is the one that `explain` shows, whichever version scored the row and whenever its trace came.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pipeline.evm.account.outcome import Outcome, signed
from pipeline.evm.account.phrases import Phrases
from pipeline.evm.actors import Actor
from pipeline.evm.chains import Chain
from pipeline.evm.dollars import usd_text
from pipeline.evm.events import LENDING, topics
from pipeline.evm.facts.keys import FIRST_CALL_PLACE, MINT_PLACE, VALUE_PLACE
from pipeline.evm.kinds import Kind
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset, Transfer, net_changes
from pipeline.learning.triage.weights import DETAIL_PREFIX, SIGNAL_PREFIX

Row = Mapping[str, Any]

_LOG_FIELDS = ("address", "topic1", "topic2", "topic3")
_MECHANISMS = frozenset(
    topics(
        *LENDING,
        "lender",
        "swap",
        "order",
        "remove_liquidity",
        "position",
        "stake",
        "claim",
        "bridge",
    )
)


def place_of(transfer: Transfer) -> int:
    """Name a transfer's source as `Facts.move_log` does."""
    if transfer.log is not None:
        return transfer.log
    if transfer.call is not None:
        return FIRST_CALL_PLACE - transfer.call
    return MINT_PLACE if transfer.kind == "mint" else VALUE_PLACE


@dataclass(frozen=True)
class Fired:
    """One signal on one row."""

    signal: str
    row: Row
    logs: Sequence[Row]
    calls: Sequence[Row]
    names: Names

    @property
    def strength(self) -> float:
        return float(self.row[SIGNAL_PREFIX + self.signal])

    @property
    def failed(self) -> bool:
        return self.row.get("status") == 0

    def sent(self) -> str:
        value = self.worth(Asset(None), int(self.row["value"]))
        return f"tried to send {value}" if self.failed else f"sent {value}"

    def deploys(self, what: str) -> str:
        return f"tried to deploy {what}" if self.failed else f"deploys {what}"

    def detail(self, key: str) -> float:
        return float(self.row[f"{DETAIL_PREFIX}{self.signal}_{key}"])

    def log(self) -> Row:
        return self.logs[int(self.detail("log"))]

    def topic(self) -> tuple[Row, str]:
        """The log that the `topic` detail points into, and the address at that place."""
        log, field = divmod(int(self.detail("topic")), len(_LOG_FIELDS))
        return self.logs[log], "0x" + self.logs[log][_LOG_FIELDS[field]][-40:]

    def address(self, address: str) -> str:
        return self.names.address(self.row["chain_id"], address)

    def worth(self, asset: Asset, amount: int, token: str | None = None) -> str:
        """Word an amount, with its dollars if it has a price. `token` names a wrapped coin."""
        words = self.names.amount(self.row["chain_id"], token or asset.token, amount)
        usd = self.outcome.prices.usd(asset, amount)
        return words if usd is None else f"{usd_text(usd)} ({words})"

    @property
    def suspect(self) -> bool:
        """Whether gains and losses may be called so. A row with no kind goes by its events."""
        if kind := self.row.get("kind"):
            return bool(kind == Kind.UNEXPLAINED_GAIN)
        return not any(log["topic0"] in _MECHANISMS for log in self.logs)

    @property
    def chain(self) -> Chain:
        return self.names.chain(self.row["chain_id"])

    @cached_property
    def stored(self) -> Transaction:
        return Transaction(dict(self.row), [*map(dict, self.logs)], [*map(dict, self.calls)])

    @cached_property
    def outcome(self) -> Outcome:
        return Outcome(self.stored, self.chain)

    @cached_property
    def say(self) -> Phrases:
        return Phrases(self.outcome, self.names)

    def actors(self) -> list[Actor]:
        return self.outcome.actors

    def transfer(self, place: float | None = None) -> Transfer:
        """The fungible transfer at this place, or else at the `log` detail."""
        place = self.detail("log") if place is None else place
        for transfer in self.outcome.transfers:
            if place_of(transfer) == place and transfer.token_id is None and not transfer.inferred:
                return transfer
        raise LookupError(f"no transfer at {place}")

    def moved(self, transfer: Transfer | None = None) -> str:
        transfer = transfer or self.transfer()
        return self.worth(transfer.asset(self.chain), transfer.amount, transfer.token)

    def loser(self, place: float | None = None) -> tuple[str, str, bool]:
        """As `net`, for whichever party to the transfer at this place lost its asset."""
        transfer = self.transfer(place)
        parties = [[party] for party in (transfer.payer, transfer.receiver) if party]
        (party,), loss, one_way = self.net(parties, transfer.asset(self.chain), -1)
        # A pool burns the shares that it is handed, so its net change does not show them.
        burned = {t.token for t in self.outcome.transfers if t.kind == "burn" and t.payer == party}
        redeems = any(
            t.receiver == party and t.token in burned - {transfer.token}
            for t in self.outcome.transfers
        )
        return party, loss, one_way and not redeems

    def net(
        self, sides: Iterable[Sequence[str]], asset: Asset, sign: int
    ) -> tuple[Sequence[str], str, bool]:
        """Find the side whose gain (sign 1) or loss (-1) is nearest to the `bits` detail.

        Give the side, the amount in words, and whether no asset went the other way.
        """
        net = net_changes(self.outcome.transfers, self.chain)
        found: list[tuple[int, int, Sequence[str], dict[Asset, int]]] = []
        for side in sides:
            changes: dict[Asset, int] = {}
            for party in dict.fromkeys(side):
                for held, change in net.get(party, {}).items():
                    changes[held] = changes.get(held, 0) + sign * change
            if (amount := changes.get(asset, 0)) > 0:
                distance = round(abs(math.log2(amount) - self.detail("bits")))
                found.append((distance, len(found), side, changes))
        _, _, side, changes = min(found)
        return side, self._told(asset, signed(changes, 1)), min(changes.values()) >= 0

    def _told(self, asset: Asset, changes: Mapping[Asset, int]) -> str:
        """Word the change in this asset; if it has no name, the named ones beside it say more."""
        named = {one for one in changes if self.names.token(self.chain.id, one.token)}
        # The reason for a sale goes on to speak of that one token.
        if named and asset not in named and self.signal != "sold":
            return self.say.worth(changes)
        return self.worth(asset, changes[asset], asset.token or self.say.coin())
