"""What one transaction moved, in exact amounts, and who ended up with more or less.

docs/transfers.md states the rules. `facts.transfers` and `sql.transfers` follow them too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple, cast

from pipeline.evm.chains import ZERO_ADDRESS, Chain
from pipeline.evm.events import PAYING_CALLS, TRANSFERS, Event, events
from pipeline.evm.transaction import Row, Transaction

Standard = Literal["native", "erc20", "erc721", "erc1155"]
FlowKind = Literal["value", "transfer", "mint", "burn", "wrap", "unwrap"]

_LAYOUTS = {(event.topic, event.topic_count): event for event in events(*TRANSFERS)}


class Asset(NamedTuple):
    token: str | None  # None is the native coin, wrapped or not
    token_id: int | None = None


@dataclass(frozen=True)
class Transfer:
    standard: Standard
    kind: FlowKind
    payer: str
    receiver: str | None  # None where the source does not tell
    amount: int
    token: str | None = None
    token_id: int | None = None
    log: int | None = None  # the position of the log that tells of it
    call: int | None = None  # the `call_index` of the inner call that made it
    inferred: bool = False  # the coin behind a wrap or an unwrap, which nothing else showed

    def asset(self, chain: Chain) -> Asset:
        wrapped = self.token == chain.wrapped and self.token_id is None
        return Asset(None if wrapped else self.token, self.token_id)


def transfers_of(stored: Transaction, chain: Chain) -> list[Transfer]:
    """List the minted coin, the value, the inner calls' coin, then what the logs tell."""
    row, calls, sender = stored.row, stored.calls, stored.row["from_address"]
    value, found = int(row["value"] or 0), []
    # A deposit's coin is minted even if its call fails.
    if minted := value if row["tx_type"] in chain.minting_types else int(row.get("mint") or 0):
        found.append(Transfer("native", "mint", ZERO_ADDRESS, sender, minted))
    if row["status"] == 0:
        return found
    logged = _logged(stored.logs, chain)
    coin_payers = {
        t.payer for t in logged if not t.token and _emitter(stored, t) in chain.coin_loggers
    }
    if value and sender not in coin_payers and not (calls and calls[0]["reverted"]):
        receiver = row["to_address"] or row["contract_address"]
        receiver = receiver or (calls[0]["to_address"] if calls else None)
        found.append(Transfer("native", "value", sender, receiver, value))
    if coin_payers:
        return found + logged
    if calls:
        return [*found, *_called(calls), *logged]
    paid = bool(value) and row["to_address"] == chain.wrapped
    return found + [leg for transfer in logged for leg in _with_coin(transfer, paid)]


def net_changes(transfers: list[Transfer], chain: Chain) -> dict[str, dict[Asset, int]]:
    """Each party's net change in each asset. Wrapping changes nobody's: it is ETH either way."""
    net: dict[str, dict[Asset, int]] = defaultdict(lambda: defaultdict(int))
    for transfer in (*transfers, *_handed_on(transfers, chain)):
        # The coin in the wrapping contract is its holders', and is counted as theirs.
        nobody = (ZERO_ADDRESS, chain.wrapped if transfer.token is None else None)
        for party, sign in ((transfer.payer, -1), (transfer.receiver, 1)):
            if party is not None and party not in nobody:
                net[party][transfer.asset(chain)] += sign * transfer.amount
    changed = {party: {a: n for a, n in assets.items() if n} for party, assets in net.items()}
    return {party: assets for party, assets in changed.items() if assets}


def _handed_on(transfers: list[Transfer], chain: Chain) -> Iterator[Transfer]:
    """With no trace and no value sent, coin unwrapped just before a wrap is what paid for it."""
    if all(transfer.log is not None for transfer in transfers):
        for given, taken in pairwise(transfer for transfer in transfers if transfer.inferred):
            if given.payer == chain.wrapped == taken.receiver:
                holder, amount = cast(str, given.receiver), min(given.amount, taken.amount)
                yield Transfer("native", "value", holder, taken.payer, amount)


def arguments(event: Event, log: Row) -> dict[str, int] | None:
    """Read the named arguments as unsigned words; None if the log has another layout."""
    topics = [log[key] for key in ("topic0", "topic1", "topic2", "topic3") if log[key]]
    data = log["data"] or "0x"
    fits = len(topics) == event.topic_count and len(data) >= 2 + 64 * event.word_count
    if not fits or topics[0] != event.topic:
        return None
    return {
        name: int(topics[at], 16) if indexed else _word(data, at)
        for name, (indexed, at) in event.places.items()
    }


def address_of(word: int) -> str:
    return f"0x{word % 2**160:040x}"


def _word(data: str, at: int) -> int:
    return int(data[2 + 64 * at : 66 + 64 * at], 16)


def _emitter(stored: Transaction, transfer: Transfer) -> str:
    return cast(str, stored.logs[cast(int, transfer.log)]["address"])


def _called(calls: list[Row]) -> Iterator[Transfer]:
    for call in calls[1:]:
        if call["call_type"] in PAYING_CALLS and call["value"] != "0" and not call["reverted"]:
            parties = call["from_address"], call["to_address"]
            yield Transfer("native", "value", *parties, int(call["value"]), call=call["call_index"])


def _with_coin(transfer: Transfer, paid: bool) -> list[Transfer]:
    """Add the coin that a wrap took or an unwrap gave. `paid`: the value was that coin."""
    coin = partial(replace, transfer, standard="native", kind="value", token=None, inferred=True)
    if transfer.kind == "wrap" and transfer.amount and not paid:
        return [coin(payer=cast(str, transfer.receiver), receiver=transfer.token), transfer]
    if transfer.kind == "unwrap" and transfer.amount:
        return [transfer, coin(payer=cast(str, transfer.token), receiver=transfer.payer)]
    return [transfer]


def _logged(logs: list[Row], chain: Chain) -> list[Transfer]:
    raw = [transfer for at, log in enumerate(logs) for transfer in _read(at, log, chain)]
    wraps = {(t.payer, t.receiver, t.amount) for t in raw if t.kind in ("wrap", "unwrap")}
    meant = (_meaning(transfer, chain, wraps, raw) for transfer in raw)
    return [transfer for transfer in meant if transfer]


def _read(position: int, log: Row, chain: Chain) -> Iterator[Transfer]:
    """Take a log at its word."""
    token, topic_count = log["address"], 1 + sum(bool(log[f"topic{at}"]) for at in (1, 2, 3))
    event = _LAYOUTS.get((log["topic0"], topic_count))
    if event is None or token in chain.fee_logs or (told := arguments(event, log)) is None:
        return
    payer, receiver = address_of(told.get("from", 0)), address_of(told.get("to", 0))
    kind: FlowKind = "burn" if receiver == ZERO_ADDRESS else "transfer"
    kind = "mint" if payer == ZERO_ADDRESS else kind
    if event.role in ("wrap", "unwrap"):
        # Many other contracts emit events of these two names, with no tokens behind them.
        if token != chain.wrapped:
            return
        kind = cast(FlowKind, event.role)
    elif event.form == "erc1155" if token in chain.punks else event.role == "punk":
        return
    items: Iterable[tuple[int | None, int]] = [(told.get("id"), told.get("amount", 1))]
    if "ids" in told:
        ids, amounts = (_array(log["data"], told[name]) for name in ("ids", "amounts"))
        items = zip(ids, amounts, strict=True) if len(ids) == len(amounts) else []
    for token_id, amount in items:
        standard = cast(Standard, event.form)
        yield Transfer(standard, kind, payer, receiver, amount, token, token_id, position)


def _array(data: str, byte_offset: int) -> list[int]:
    at, size = byte_offset // 32, (len(data) - 2) // 64
    if byte_offset % 32 or at >= size or at + _word(data, at) >= size:
        return []
    return [_word(data, at + 1 + item) for item in range(_word(data, at))]


def _meaning(
    transfer: Transfer, chain: Chain, wraps: set[tuple[str, str | None, int]], raw: list[Transfer]
) -> Transfer | None:
    """Apply the chain's ways to what a log says."""
    token, payer, receiver = transfer.token, transfer.payer, transfer.receiver
    if token in chain.punks:
        return _punk(transfer, raw)
    if transfer.standard != "erc20" or transfer.kind in ("wrap", "unwrap"):
        return transfer
    coin = token in chain.coin_loggers or token in chain.coin_tokens
    if receiver in chain.fee_collectors or (coin and payer in chain.fee_collectors):
        return None
    if coin:
        kind = "value" if transfer.kind == "transfer" else transfer.kind
        return (
            replace(transfer, standard="native", kind=kind, token=None) if transfer.amount else None
        )
    if token in chain.early_nfts:
        return replace(transfer, standard="erc721", token_id=transfer.amount, amount=1)
    if token == chain.wrapped and transfer.kind != "transfer":
        if (payer, receiver, transfer.amount) in wraps:
            return None
        if transfer.kind == "mint" or chain.unwraps_as_burns:
            return replace(transfer, kind="wrap" if transfer.kind == "mint" else "unwrap")
    return transfer


def _punk(transfer: Transfer, raw: list[Transfer]) -> Transfer | None:
    """An accepted bid is logged as a sale to nobody; only the `Transfer` names the buyer."""
    if transfer.standard == "erc20":
        return None
    if transfer.receiver != ZERO_ADDRESS:
        return transfer
    sale = ("erc20", transfer.token, transfer.payer)
    buyers = {t.receiver for t in raw if (t.standard, t.token, t.payer) == sale}
    buyer = buyers.pop() if len(buyers) == 1 else None
    return transfer if buyer == ZERO_ADDRESS else replace(transfer, kind="transfer", receiver=buyer)
