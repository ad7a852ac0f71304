"""One signal on one stored row, and what its details point to.

A detail only says which transfer or party is meant. Each figure comes from the exact decoder, so
it is the one that `explain` shows, whichever version scored the row and whenever its trace came.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pipeline.evm.actors import Actor, actors_of
from pipeline.evm.chains import Chain
from pipeline.evm.facts.keys import FIRST_CALL_PLACE, MINT_PLACE, VALUE_PLACE
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset, Transfer, net_changes, transfers_of
from pipeline.learning.triage.weights import DETAIL_PREFIX, SIGNAL_PREFIX

Row = Mapping[str, Any]

_LOG_FIELDS = ("address", "topic1", "topic2", "topic3")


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
        value = self.amount(None, int(self.row["value"]))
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

    def amount(self, token: str | None, amount: float) -> str:
        return self.names.amount(self.row["chain_id"], token, amount)

    @property
    def chain(self) -> Chain:
        return self.names.chain(self.row["chain_id"])

    @cached_property
    def stored(self) -> Transaction:
        return Transaction(dict(self.row), [*map(dict, self.logs)], [*map(dict, self.calls)])

    @cached_property
    def _transfers(self) -> list[Transfer]:
        return transfers_of(self.stored, self.chain)

    def actors(self) -> list[Actor]:
        return actors_of(self.stored, self.chain)

    def transfer(self, place: float | None = None) -> Transfer:
        """The fungible transfer at this place, or else at the `log` detail."""
        place = self.detail("log") if place is None else place
        for transfer in self._transfers:
            if place_of(transfer) == place and transfer.token_id is None and not transfer.inferred:
                return transfer
        raise LookupError(f"no transfer at {place}")

    def moved(self) -> str:
        transfer = self.transfer()
        return self.amount(transfer.token, transfer.amount)

    def net(self, sides: Iterable[Sequence[str]], asset: Asset, sign: int) -> tuple[str, str, bool]:
        """Find the side whose gain (sign 1) or loss (-1) is nearest to the `bits` detail.

        Give its first party, the amount in words, and whether no asset went the other way.
        """
        net = net_changes(self._transfers, self.chain)
        found: list[tuple[int, int, str, int, bool]] = []
        for side in sides:
            changes: dict[Asset, int] = {}
            for party in dict.fromkeys(side):
                for held, change in net.get(party, {}).items():
                    changes[held] = changes.get(held, 0) + sign * change
            if (amount := changes.get(asset, 0)) > 0:
                distance = round(abs(math.log2(amount) - self.detail("bits")))
                found.append((distance, len(found), side[0], amount, min(changes.values()) >= 0))
        _, _, party, amount, one_way = min(found)
        return party, self.amount(asset.token, amount), one_way
