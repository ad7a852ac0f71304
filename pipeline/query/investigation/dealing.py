"""Where a party's value went in one transaction, or where it came from.

Going back is going forward with every transfer turned round, so one walk serves both. `way` is
1 forward and -1 back, and a party "gives" what it loses forward and what it gains going back.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from pipeline.evm.account.outcome import Outcome
from pipeline.evm.chains import ZERO_ADDRESS
from pipeline.evm.dollars import prices_of
from pipeline.evm.kinds import Kind
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset, net_changes, transfers_of
from pipeline.query.explain.flows import amount_of
from pipeline.query.investigation.amounts import Purse
from pipeline.query.investigation.results import Sighting, Step

DUST_USD = 1.0
# Poisoners send a few real dollars, to get past wallets that hide less.
_BAIT_USD = 10.0
# Of an asset with no price, dust is less than a whole unit divided by this.
_DUST_PARTS = 10_000
_MOST_EXCHANGES = 4


class Share(NamedTuple):
    party: str
    asset: Asset
    amount: int
    assumed: bool = False


class Dealing:
    def __init__(self, stored: Transaction, names: Names) -> None:
        self.stored, self.row, self._names = stored, stored.row, names
        self.chain = names.chain(self.row["chain_id"])
        self.prices = prices_of(stored)
        self._transfers = transfers_of(stored, self.chain)
        self.net = net_changes(self._transfers, self.chain)
        self.place: tuple[int, int] = self.row["block_number"], self.row["tx_index"]

    @cached_property
    def outcome(self) -> Outcome:
        """Who acted, won and lost. It is dear, and most transactions read never need it."""
        return Outcome(self.stored, self.chain)

    @property
    def sighting(self) -> Sighting:
        return Sighting(
            hash=self.row["hash"], block_number=self.place[0], time=self.row["block_time"]
        )

    def given(self, party: str, way: int) -> dict[Asset, int]:
        return {a: -way * n for a, n in self.net.get(party, {}).items() if way * n < 0}

    def is_dust(self, asset: Asset, amount: int) -> bool:
        poisoning = self.row["kind"] == Kind.POISONING
        if (usd := self.prices.usd(asset, amount)) is not None:
            return usd < (_BAIT_USD if poisoning else DUST_USD)
        # What a poisoner's token says of itself is a lie.
        if poisoning and asset.token and not self._names.is_listed(self.chain.id, asset.token):
            return True
        token = self._names.token(self.chain.id, asset.token) if asset.token_id is None else None
        return amount * _DUST_PARTS < 10**token.decimals if token else not amount

    def real(self, amounts: Mapping[Asset, int]) -> dict[Asset, int]:
        return {asset: n for asset, n in amounts.items() if not self.is_dust(asset, n)}

    def purse(self, amounts: Mapping[Asset, int]) -> Purse:
        purse = Purse()
        for asset, amount in amounts.items():
            purse.add(asset, amount, self.prices.usd(asset, amount))
        return purse

    def is_swap(self, party: str, way: int) -> bool:
        """Whether the party got about as much as it gave. With no price, that is assumed."""
        if not (got := self.real(self.given(party, -way))):
            return False
        out, back = self.prices.total(self.given(party, way)), self.prices.total(got)
        if out.usd and back.usd and not back.partial:
            return back.usd >= out.usd / 2
        return self.outcome.kind != Kind.UNEXPLAINED_GAIN

    def onward(self, party: str, followed: Mapping[Asset, int], way: int) -> list[Share]:
        """Say who has the `followed` part of what a party gave, and in which assets."""
        if self.is_swap(party, way):
            part = self._part(followed, self.given(party, way))
            return [Share(party, a, int(n * part)) for a, n in self.given(party, -way).items()]
        return self.passed(party, followed, way)

    def passed(self, party: str, followed: Mapping[Asset, int], way: int) -> list[Share]:
        total: Counter[tuple[str, Asset, bool]] = Counter()
        for asset, amount in followed.items():
            for share in self._pass(party, asset, amount, way, (party,)):
                total[share.party, share.asset, share.assumed] += share.amount
        return [Share(who, asset, n, assumed) for (who, asset, assumed), n in total.items() if n]

    def step(self, hop: int, payer: str | None, share: Share, words: str | None = None) -> Step:
        amount = amount_of(self._names, self.chain.id, share.asset, share.amount, self.prices)
        return Step(
            hop=hop,
            hash=self.row["hash"],
            from_address=payer,
            to_address=share.party,
            value_usd=amount.usd,
            amount=amount,
            words=words or self.words({share.asset: share.amount}),
            swap=payer == share.party,
            assumed=share.assumed,
            chain_id=self.chain.id,
            block_number=self.place[0],
            time=self.row["block_time"],
        )

    def words(self, amounts: Mapping[Asset, int]) -> str:
        return self.purse(amounts).words(self._names, self.chain.id)

    def _part(self, followed: Mapping[Asset, int], whole: Mapping[Asset, int]) -> Fraction:
        some, every = self.prices.total(followed), self.prices.total(whole)
        if some.usd and every.usd and not every.partial:
            return min(Fraction(some.usd / every.usd), Fraction(1))
        whole = {**self.real(whole), **{asset: whole[asset] for asset in followed}}
        return sum((Fraction(n, whole[a]) for a, n in followed.items()), Fraction()) / len(whole)

    def _pass(
        self, giver: str, asset: Asset, amount: int, way: int, path: tuple[str, ...]
    ) -> Iterator[Share]:
        """Divide an amount among its takers, and look past those who gave something for it."""
        takers = self.takers(giver, asset, way)
        for taker, taken in takers.items():
            share = taken * amount // max(sum(takers.values()), amount)
            returned = self.real(self.given(taker, way))
            ends = taker in path or taker in self._staked or len(path) > _MOST_EXCHANGES
            if returned and not ends:
                part = self._part({asset: share}, self.given(taker, -way))
                for other, paid in returned.items():
                    yield from self._pass(taker, other, int(paid * part), way, (*path, taker))
            elif way > 0 and len(path) > 1 and asset.token is None and taker == self._unwrapper:
                yield Share(self.row["from_address"], asset, share, assumed=True)
            else:
                yield Share(taker, asset, share)

    def takers(self, giver: str, asset: Asset, way: int) -> dict[str, int]:
        """Find who kept the asset, among those that the giver's transfers of it lead to."""
        edges, arrived, waiting = self._edges[way, asset], Counter[str](), [giver]
        for party in waiting:
            for other, amount in edges[party].items():
                if other not in arrived and other not in (giver, ZERO_ADDRESS):
                    waiting.append(other)
                arrived[other] += amount
        kept = {p: min(n, self.given(p, -way).get(asset, 0)) for p, n in arrived.items()}
        # Tokens that are minted and burned again, as in a flash mint, leave the supply as it was.
        kept[ZERO_ADDRESS] = arrived[ZERO_ADDRESS] - edges[ZERO_ADDRESS].total()
        return {party: amount for party, amount in kept.items() if amount > 0}

    @cached_property
    def _edges(self) -> dict[tuple[int, Asset], dict[str, Counter[str]]]:
        edges: dict[tuple[int, Asset], dict[str, Counter[str]]]
        edges = defaultdict(lambda: defaultdict(Counter))
        for one in self._transfers:
            backing = one.token is None and self.chain.wrapped in (one.payer, one.receiver)
            if one.receiver and one.amount and not backing and one.kind not in ("wrap", "unwrap"):
                edges[1, one.asset(self.chain)][one.payer][one.receiver] += one.amount
                edges[-1, one.asset(self.chain)][one.receiver][one.payer] += one.amount
        return edges

    @cached_property
    def _staked(self) -> set[str]:
        return {stake.address for stake in (*self.outcome.winners, *self.outcome.losers)}

    @cached_property
    def _unwrapper(self) -> str | None:
        """The callee, if it unwrapped coin and no trace shows whom it paid."""
        callee = self.row["to_address"]
        unwrapped = any(one.inferred and one.receiver == callee for one in self._transfers)
        return callee if unwrapped else None
