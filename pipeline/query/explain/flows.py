"""A transaction's transfers and net changes, as `explain` shows them."""

from collections import defaultdict
from typing import Literal

from pipeline.evm.dollars import Prices, prices_of
from pipeline.evm.names import Names, exact_units
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset, Transfer, net_changes, transfers_of
from pipeline.query.queue.results import Amount, Flow, NetChange


def amount_of(
    names: Names, chain_id: int, asset: tuple[str | None, int | None], raw: int, prices: Prices
) -> Amount:
    address, token_id = asset
    usd = prices.usd(
        Asset(None if address == names.chain(chain_id).wrapped else address, token_id), raw
    )
    nft = token_id is not None
    token = names.token(chain_id, address)
    return Amount(
        token=address,
        symbol=token.symbol if token else None,
        raw=str(raw),
        units=exact_units(raw, token.decimals) if token and not nft else None,
        nft=nft,
        token_id=str(token_id) if nft else None,
        usd=_cents(usd),
    )


def _cents(usd: float | None) -> float | None:
    """Round, but not a small sum to the 0 that would mean no worth."""
    return usd if usd is None else round(usd, 2) or usd


def describe_flows(
    moves: list[Transfer], names: Names, chain_id: int, prices: Prices
) -> list[Flow]:
    return [
        Flow(
            kind=move.kind,
            log=move.log,
            from_address=move.payer,
            to_address=move.receiver,
            amount=amount_of(names, chain_id, (move.token, move.token_id), move.amount, prices),
            token_id=None if move.token_id is None else str(move.token_id),
        )
        for move in moves
        if not move.inferred
    ]


def describe_net(stored: Transaction, names: Names) -> list[NetChange]:
    """List the sender and the callee, then the others by the weight of what changed for them."""
    row, prices = stored.row, prices_of(stored)
    chain = names.chain(row["chain_id"])
    net = net_changes(transfers_of(stored, chain), chain)
    roles: dict[str, Literal["sender", "callee"]] = {
        row["to_address"] or row["contract_address"]: "callee",
        row["from_address"]: "sender",
    }
    largest: dict[Asset, int] = defaultdict(int)
    for assets in net.values():
        for asset, change in assets.items():
            largest[asset] = max(largest[asset], abs(change))

    def weight(asset: Asset, change: int) -> float:
        # With no price, a share of the asset's largest change stands in, known tokens first.
        share = abs(change) / largest[asset] * (1 if names.token(chain.id, asset[0]) else 0.01)
        return abs(prices.usd(asset, change) or share)

    def order(party: str) -> tuple[int, float]:
        heaviest = max(weight(*change) for change in net[party].items())
        return ("sender", "callee", None).index(roles.get(party)), -heaviest

    return [
        NetChange(
            address=party,
            role=roles.get(party),
            changes=[
                amount_of(names, chain.id, *change, prices)
                for change in sorted(net[party].items(), key=lambda change: -weight(*change))
            ],
            usd=_cents((total := prices.total(net[party])).usd),
            partial=total.partial,
        )
        for party in sorted(net, key=order)
    ]
