"""The parts of a summary: parties, amounts and lists in words."""

from collections.abc import Sequence

from pipeline.evm.account.outcome import Changes, Outcome, Stake, signed
from pipeline.evm.dollars import Dollars
from pipeline.evm.events import topics
from pipeline.evm.names import Names
from pipeline.evm.transaction import Row

_MOST_ASSETS = 4
_DUST = 0.001  # of the whole sum
# A party with this share of all that was lost, or gained, is named alone.
_MOST_OF_IT = 0.9


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str]) -> str:
    """Join with commas and a last "and".

    >>> listed(["a"]), listed(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


class Phrases:
    def __init__(self, outcome: Outcome, names: Names) -> None:
        self.outcome, self.names, self.row = outcome, names, outcome.stored.row
        self._chain = outcome.chain

    def name(self, address: str | None) -> str:
        return self.names.address(self._chain.id, address) if address else "a new contract"

    def party(self, address: str) -> str:
        return self.names.party(self._chain.id, address)

    def logs(self, *roles: str) -> list[Row]:
        wanted = set(topics(*roles))
        return [log for log in self.outcome.stored.logs if log["topic0"] in wanted]

    def worth(self, changes: Changes, dollars: Dollars | None = None) -> str:
        """Word gains or losses, as in "$21.7M (9,500 ETH)"; with no price, the amounts alone."""
        prices, chain_id = self.outcome.prices, self._chain.id
        dollars = dollars or prices.total(changes)
        usd = {a: prices.usd(a, abs(n)) for a, n in changes.items() if a.token_id is None}
        fungible = sorted(usd, key=lambda asset: -(usd[asset] or 0))
        dust = _DUST * abs(dollars.usd or 0)
        named = [a for a in fungible if self.names.token(chain_id, a.token)]
        # Raw units of several unnamed tokens would bury the sentence.
        shown = [a for a in named if (usd[a] or dust) >= dust][:_MOST_ASSETS] or fungible[:1]
        parts = [
            self.names.amount(chain_id, asset.token or self.coin(), abs(changes[asset]))
            for asset in shown
        ]
        if len(fungible) > len(shown):
            parts.append(counted(len(fungible) - len(shown), "other token"))
        if nfts := {asset: n for asset, n in changes.items() if asset.token_id is not None}:
            parts.append(self._nfts(nfts))
        return f"{dollars} ({listed(parts)})" if dollars.usd else listed(parts)

    def coin(self) -> str | None:
        """The coin is called by its wrapped name where it only ever moved wrapped."""
        moved_bare = any(one.token is None for one in self.outcome.transfers)
        return None if moved_bare else self._chain.wrapped

    def _nfts(self, changes: Changes) -> str:
        collections = {asset.token for asset in changes}
        source = self.name(*collections) if len(collections) == 1 else "several collections"
        return f"{counted(sum(map(abs, changes.values())), 'NFT')} of {source}"

    def exchange(self, changes: Changes) -> str:
        """Say what a party paid and what it received."""
        sides = (("paid", signed(changes, -1)), ("received", signed(changes, 1)))
        return " and ".join(f"{verb} {self.worth(part)}" for verb, part in sides if part)

    def stake(self, stake: Stake, sign: int) -> str:
        """Word a winner's gain or a loser's loss, net of what went the other way."""
        words = self.worth(signed(stake.changes, sign), stake.worth)
        if not (against := signed(stake.changes, -sign)):
            return words
        less = f"less {self.worth(against, Dollars(None))}"
        return f"{words[:-1]}, {less})" if stake.worth.usd else f"{words} ({less})"

    def group(self, stakes: Sequence[Stake], verb: str, sign: int) -> str:
        """Say who lost or who gained: the one that matters, or how many and the largest."""
        first, total = stakes[0], sum(stake.size for stake in stakes)
        who = self.party(first.address) + self._role(first.address)
        leads = (
            first.size >= _MOST_OF_IT * total
            if first.size
            else first.address == self.outcome.holder
        )
        if len(stakes) == 1 or leads:
            return f"{who} {verb} {self.stake(first, sign)}"
        many = f"{len(stakes):,} addresses {verb}"
        if not total:
            return f"{many} unpriced assets, among them {who} with {self.stake(first, sign)}"
        gains = sum(stake.worth.unpriced_gains for stake in stakes)
        losses = sum(stake.worth.unpriced_losses for stake in stakes)
        together = Dollars(sign * total, gains, losses)
        return f"{many} {together}, led by {who} with {self.stake(first, sign)}"

    def _role(self, address: str) -> str:
        if address == self.row["from_address"]:
            return ", the sender,"
        made = any(address in actor.contracts for actor in self.outcome.actors)
        return ", a contract that the actor made," if made else ""
