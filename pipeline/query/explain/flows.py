"""A transaction's transfers and net changes, as `explain` shows them."""

from collections import defaultdict
from typing import Literal

from pipeline.evm.names import Names, exact_units
from pipeline.evm.transaction import Row
from pipeline.evm.transfers import Asset, Transfer, net_changes
from pipeline.query.queue.results import Amount, Flow, NetChange


def amount_of(
    names: Names, chain_id: int, asset: tuple[str | None, int | None], raw: int
) -> Amount:
    address, token_id = asset
    nft = token_id is not None
    token = names.token(chain_id, address)
    return Amount(
        token=address,
        symbol=token.symbol if token else None,
        raw=str(raw),
        units=exact_units(raw, token.decimals) if token and not nft else None,
        nft=nft,
        token_id=str(token_id) if nft else None,
    )


def describe_flows(moves: list[Transfer], names: Names, chain_id: int) -> list[Flow]:
    return [
        Flow(
            kind=move.kind,
            log=move.log,
            from_address=move.payer,
            to_address=move.receiver,
            amount=amount_of(names, chain_id, (move.token, move.token_id), move.amount),
            token_id=None if move.token_id is None else str(move.token_id),
        )
        for move in moves
        if not move.inferred
    ]


def describe_net(moves: list[Transfer], names: Names, row: Row) -> list[NetChange]:
    """List the sender and the callee, then the others by the weight of what changed for them."""
    chain_id = row["chain_id"]
    net = net_changes(moves, names.chain(chain_id))
    roles: dict[str, Literal["sender", "callee"]] = {
        row["to_address"] or row["contract_address"]: "callee",
        row["from_address"]: "sender",
    }
    largest: dict[Asset, int] = defaultdict(int)
    for assets in net.values():
        for asset, change in assets.items():
            largest[asset] = max(largest[asset], abs(change))

    def weight(asset: Asset, change: int) -> float:
        # There are no prices. A share of the asset's largest change stands in, known tokens first.
        return abs(change) / largest[asset] * (1 if names.token(chain_id, asset[0]) else 0.01)

    def order(party: str) -> tuple[int, float]:
        heaviest = max(weight(*change) for change in net[party].items())
        return ("sender", "callee", None).index(roles.get(party)), -heaviest

    return [
        NetChange(
            address=party,
            role=roles.get(party),
            changes=[
                amount_of(names, chain_id, *change)
                for change in sorted(net[party].items(), key=lambda change: -weight(*change))
            ],
        )
        for party in sorted(net, key=order)
    ]
