"""Who ended a transaction richer or poorer, once fair exchanges are set aside.

A net change alone names the wrong victim: a pool that buys stolen tokens pays out the dollars,
and a vault that pays for its own burned shares seems to give money away.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from pipeline.evm.actors import Actor, actors_of, made_by
from pipeline.evm.chains import Chain
from pipeline.evm.dollars import Dollars, prices_of
from pipeline.evm.events import topics
from pipeline.evm.kinds import Kind
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset, Transfer, net_changes, transfers_of

Changes = Mapping[Asset, int]
Sales = dict[Asset, tuple[int, float]]  # how much was bought, and the dollars paid for it

# Prices are minutes old, so an exchange is fair if its two sides are this close.
_FAIR = 0.1
# For the order only: an unpriced sum may matter more than small change.
_UNPRICED_USD = 10
# Stolen shares are redeemed for other shares, and those for money; no deeper is followed.
_MOST_SALES = 4
# How far from a mint or a burn the payment for it is looked for, in transfers.
_NEAR = 8
# A pool that got less than this share of what its tokens then fetched was robbed of them.
_TOKEN_SUM = 0.005
# Here the callee holds the sender's money: a bot is a contract with a key to start it.
_BOTS = (Kind.ARBITRAGE, Kind.SANDWICH, Kind.LIQUIDATION)


class Party(msgspec.Struct, frozen=True, kw_only=True):
    """A winner or a loser. The actor stands for the contracts that it has just made."""

    address: str
    usd: float | None  # what it gained or lost; None when nothing of that has a price
    partial: bool = False  # some of its assets have no price, and are left out of `usd`


@dataclass(frozen=True)
class Stake:
    address: str
    changes: Changes
    worth: Dollars

    @property
    def size(self) -> float:
        return abs(self.worth.usd or 0)

    def party(self) -> Party:
        usd = round(self.size, 2) or None
        return Party(address=self.address, usd=usd, partial=self.worth.partial)


class Outcome:
    def __init__(self, stored: Transaction, chain: Chain) -> None:
        self.stored, self.chain = stored, chain
        self.kind: str | None = stored.row.get("kind")
        self.prices = prices_of(stored)
        self.transfers = transfers_of(stored, chain)

    # Finding the actor's contracts takes many hashes, so it waits until someone asks.
    @cached_property
    def actors(self) -> list[Actor]:
        return actors_of(self.stored, self.chain)

    @property
    def actor(self) -> str:
        return self.actors[0].address if self.actors else str(self.stored.row["from_address"])

    @cached_property
    def _apart(self) -> dict[str, dict[Asset, int]]:
        return net_changes(self.transfers, self.chain)

    @cached_property
    def members(self) -> dict[str, dict[Asset, int]]:
        return {address: self._apart[address] for address in sorted(self.side & self._apart.keys())}

    @cached_property
    def side(self) -> frozenset[str]:
        """Those who act as one. The accounts of a bundle do not."""
        if len(self.actors) != 1:
            return frozenset()
        (actor,), callee = self.actors, self.stored.row["to_address"]
        net = self._apart
        # A callee that logs nothing and loses nothing is a script, whoever deployed it.
        script = (
            self.kind == Kind.UNEXPLAINED_GAIN and min(net.get(callee, {}).values(), default=0) >= 0
        )
        script &= all(log["address"] != callee for log in self.stored.logs)
        if (script or self.kind in _BOTS) and callee and not actor.bundled:
            return made_by({*actor.side, callee}, self.stored)
        return actor.side

    @cached_property
    def holder(self) -> str:
        """The address of the side that ends with the most."""
        members = self.members
        gainers = [address for address in members if max(members[address].values()) > 0]
        return max(
            gainers or members or [self.actor],
            key=lambda one: (self.prices.total(members.get(one, {})).usd or 0, one == self.actor),
        )

    @cached_property
    def net(self) -> dict[str, dict[Asset, int]]:
        """Each party's changes, with the side as one party under its holder."""
        net = {who: changes for who, changes in self._apart.items() if who not in self.members}
        if together := _summed(self.members.values()):
            net[self.holder] = together
        return net

    @property
    def own(self) -> Changes:
        """The net changes of the actor's side."""
        return self.net.get(self.holder, {})

    @cached_property
    def winners(self) -> list[Stake]:
        return self._ranked(1)

    @cached_property
    def losers(self) -> list[Stake]:
        return self._ranked(-1)

    def _ranked(self, sign: int) -> list[Stake]:
        stakes = [stake for side, stake in self._stakes if side == sign]
        largest: Counter[Asset] = Counter()
        for stake in stakes:
            for asset, amount in stake.changes.items():
                largest[asset] = max(largest[asset], abs(amount))

        # An amount too large to price is worth no less than a smaller one of the same token.
        priced: dict[Asset, float] = defaultdict(float)
        for _, stake in self._stakes:
            for asset, amount in stake.changes.items():
                priced[asset] = max(priced[asset], abs(self.prices.usd(asset, amount) or 0))

        def order(stake: Stake) -> tuple[bool, float, float, str]:
            own = signed(stake.changes, sign)
            beyond = [priced[asset] for asset in own if self.prices.usd(asset, own[asset]) is None]
            share = max(abs(amount) / largest[asset] for asset, amount in stake.changes.items())
            return (
                not self._took_unpriced_coin(stake),
                -max(stake.size, _UNPRICED_USD * share * stake.worth.partial, *beyond),
                -share,
                stake.address,
            )

        return sorted(stakes, key=order)

    def _took_unpriced_coin(self, stake: Stake) -> bool:
        """Then a priced gain of someone else's, which may be a mere fee, must not lead."""
        coin, is_suspect = stake.changes.get(Asset(None), 0), self.kind == Kind.UNEXPLAINED_GAIN
        is_unpriced = coin >= 10**self.chain.decimals and self.prices.usd(Asset(None), coin) is None
        return is_suspect and stake.address == self.holder and is_unpriced

    @cached_property
    def _stakes(self) -> list[tuple[int, Stake]]:
        # A debt is no transfer, so the transfers alone would make a borrower a winner.
        if self.kind == Kind.LENDING:
            return []
        net = self._with_shares()
        sold, buyers = self._sales(net)
        stakes = []
        for address, changes in net.items():
            worth = self._worth(address, changes, sold)
            sign = 0 if address in buyers else self._sign(address, changes, worth, sold)
            if (worth.usd or 0) * sign < 0:  # all that it gained is unpriced
                worth = replace(worth, usd=None)
            # Shares that it issued can excuse a party's change, but make none.
            if any(amount * sign > 0 for amount in self.net[address].values()):
                stakes.append((sign, Stake(address, self.net[address], worth)))
        return stakes

    def _sign(self, address: str, changes: Changes, worth: Dollars, sold: Sales) -> int:
        """1 for a winner, -1 for a loser, and 0 for a party to a fair or unknown exchange."""
        changes = {**changes, **self.net[address]}
        signs = {1 if amount > 0 else -1 for amount in changes.values()}
        if len(signs) == 1:
            return signs.pop()
        suspect, usd = self.kind == Kind.UNEXPLAINED_GAIN, worth.usd or 0
        if address == self.holder:
            ahead = usd > 0 or (suspect and worth.unpriced_gains > 0)
            return int(ahead and (suspect or self.kind in _BOTS))
        sign = 1 if usd > 0 else -1
        against = [asset for asset, amount in changes.items() if amount * sign < 0]
        unknown = [asset for asset in against if self.prices.usd(asset, changes[asset]) is None]
        # A pool that is left with tokens made out of nothing has lost what it paid for them.
        if not suspect or not all(sign < 0 and self._is_the_actors(one) for one in unknown):
            return 0
        gross = self._worth(address, signed(changes, sign), sold).usd or 0
        return sign * (abs(usd) > _FAIR * abs(gross))

    def _is_the_actors(self, asset: Asset) -> bool:
        return asset in self.issued or self.own.get(asset, 0) < 0 or asset in self._just_bought

    @cached_property
    def _just_bought(self) -> set[Asset]:
        """Unpriced tokens that went from pools that mostly traded to a party that did not.

        The pools were paid their price, so whoever then gave far more for them is the loser.
        """
        if self.kind != Kind.UNEXPLAINED_GAIN:
            return set()
        trading, lead = set(topics("swap", "reserves")), Counter[str]()
        for log in self.stored.logs:
            lead[log["address"]] += 1 if log["topic0"] in trading else -1
        markets = {address for address, count in lead.items() if count >= 0}
        parties = {who: changes for who, changes in self.net.items() if who != self.holder}

        def took(some: set[str]) -> float:
            return sum(self.prices.total(parties[who]).usd or 0 for who in some)

        sellers: dict[Asset, set[str]] = defaultdict(set)
        buyers: dict[Asset, set[str]] = defaultdict(set)
        for who, changes in parties.items():
            for asset, amount in changes.items():
                if self.prices.usd(asset, amount) is None:
                    (buyers if amount > 0 else sellers)[asset].add(who)
        return {
            asset
            for asset, selling in sellers.items()
            if selling <= markets
            and not buyers[asset] & markets
            and took(selling) > -_TOKEN_SUM * took(buyers[asset]) > 0
        }

    def _worth(self, address: str, changes: Changes, sold: Sales) -> Dollars:
        """A lost token that has no price is worth what it fetched in this transaction."""
        left, fetched = dict(changes), 0.0
        for asset, amount in changes.items():
            if amount < 0 and asset in sold and self.net[address].get(asset, 0) < 0:
                bought, paid = sold[asset]
                fetched += paid * min(-amount / bought, 1)
                # What is left after fees and rounding is not worth an "at least".
                left[asset] = (amount + bought) * (-amount > bought * (1 + _FAIR))
        priced = self.prices.total(left)
        if not fetched:
            return priced
        return Dollars((priced.usd or 0) - fetched, priced.unpriced_gains, priced.unpriced_losses)

    def _sales(self, net: dict[str, dict[Asset, int]]) -> tuple[Sales, set[str]]:
        """Find who paid for unpriced tokens that another party lost, and how much for how many."""
        lost: Counter[Asset] = Counter()
        offers: dict[Asset, list[str]] = defaultdict(list)
        for address, changes in net.items():
            if address == self.holder and self.kind == Kind.UNEXPLAINED_GAIN:
                continue
            lost.update(
                {asset: -amount for asset, amount in self.net[address].items() if amount < 0}
            )
            taken = [a for a, n in changes.items() if n > 0 and self.prices.usd(a, n) is None]
            if len(taken) == 1 and min(changes.values()) < 0 and taken[0] not in self._just_bought:
                offers[taken[0]].append(address)
        sold: Sales = {}
        buyers: set[str] = set()
        # Each round carries the dollars one sale further back.
        for _ in range(_MOST_SALES):
            for asset, takers in offers.items():
                paid = {one: -(self._worth(one, net[one], sold).usd or 0) for one in takers}
                paid = {one: usd for one, usd in paid.items() if usd > 0}
                bought = sum(net[one][asset] for one in paid)
                if paid and lost[asset] >= bought / 2:
                    sold[asset] = max(bought, 1), sum(paid.values())
                    buyers.update(paid)
        return sold, buyers

    def _with_shares(self) -> dict[str, dict[Asset, int]]:
        """Count shares that were minted or burned for good as given or taken by their issuer."""
        shares: dict[str | None, dict[Asset, int]] = defaultdict(dict)
        for asset, (issuer, supply) in self.issued.items():
            shares[issuer][asset] = -supply
        net = {address: _summed([own, shares[address]]) for address, own in self.net.items()}
        return {address: changes for address, changes in net.items() if changes}

    @cached_property
    def issued(self) -> dict[Asset, tuple[str | None, int]]:
        """For each token whose supply changed: who was paid or paid out for that, and how much."""
        supply: Counter[Asset] = Counter()
        places: dict[tuple[Asset, bool], int] = {}
        for place, transfer in enumerate(self.transfers):
            if transfer.kind in ("mint", "burn") and transfer.token:
                asset, minted = transfer.asset(self.chain), transfer.kind == "mint"
                supply[asset] += transfer.amount if minted else -transfer.amount
                places[asset, minted] = place
        return {
            asset: (self._issuer(asset, change > 0, places[asset, change > 0]), change)
            for asset, change in supply.items()
            if change
        }

    def _issuer(self, asset: Asset, minted: bool, place: int) -> str | None:
        before = self.transfers[max(place - _NEAR, 0) : place][::-1]
        # Shares are paid for before they are minted, and paid out on either side of their burn.
        near = before if minted else [*self.transfers[place + 1 : place + 1 + _NEAR], *before]
        near = [one for one in near if one.token != asset.token and not one.inferred]
        holder = _ends(self.transfers[place], not minted)[0]
        near.sort(key=lambda one: _ends(one, minted)[0] != holder)
        for address in (asset.token, *(_ends(one, minted)[1] for one in near)):
            paid = self._moved_assets.get((address, minted), ())
            if address != self.holder and len(paid) > (asset in paid):
                return address
        return None

    @cached_property
    def _moved_assets(self) -> dict[tuple[str | None, bool], set[Asset]]:
        """What each party gained (True) and lost. One party may get thousands of NFTs."""
        return {
            (address, sign > 0): set(signed(changes, sign))
            for address, changes in self.net.items()
            for sign in (1, -1)
        }


def signed(changes: Changes, sign: int) -> dict[Asset, int]:
    return {asset: amount for asset, amount in changes.items() if amount * sign > 0}


def _ends(transfer: Transfer, forward: bool) -> tuple[str | None, str | None]:
    return (transfer.payer, transfer.receiver) if forward else (transfer.receiver, transfer.payer)


def _summed(parts: Iterable[Changes]) -> dict[Asset, int]:
    total: Counter[Asset] = Counter()
    for changes in parts:
        total.update(changes)
    return {asset: amount for asset, amount in total.items() if amount}
