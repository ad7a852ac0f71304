"""What one transaction moved, in exact amounts, and who ended up with more or less."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from pipeline.evm.facts import keys
from pipeline.evm.names import Chain
from pipeline.evm.names.book import ZERO_ADDRESS
from pipeline.evm.transaction import Row, Transaction

FlowKind = Literal["value", "transfer", "mint", "burn", "wrap", "unwrap"]

_TRANSFER_BATCH = 0x4A39DC06D4C0DBC6  # TransferBatch(address,address,address,uint256[],uint256[])

# A token's address, or None for the native unit, and whether it is an NFT.
Asset = tuple[str | None, bool]


@dataclass(frozen=True)
class Move:
    kind: FlowKind
    log: int | None
    payer: str
    receiver: str | None
    token: str | None
    amount: int
    token_id: int | None = None


def moves_of(stored: Transaction, chain: Chain) -> list[Move]:
    row = stored.row
    moves = [move for at, log in enumerate(stored.logs) for move in _logged(at, log, chain.wrapped)]
    moves = _wrapping_once(moves, chain.wrapped)
    if int(row["value"] or 0) and row["status"] != 0:
        receiver = row["to_address"] or row["contract_address"]
        moves.insert(0, Move("value", None, row["from_address"], receiver, None, int(row["value"])))
    return moves


def _logged(position: int, log: Row, wrapped: str | None) -> Iterator[Move]:
    event, token, data = keys.event_key(log["topic0"]), log["address"], log["data"] or ""
    topics = [log[key] for key in ("topic1", "topic2", "topic3") if log[key]]
    parties = ["0x" + topic[-40:] for topic in topics]
    words = [int(data[start : start + 64], 16) for start in range(2, len(data) - 63, 64)]

    def transfer(payer: str, receiver: str, amount: int, token_id: int | None = None) -> Move:
        kind: FlowKind = "burn" if receiver == ZERO_ADDRESS else "transfer"
        kind = "mint" if payer == ZERO_ADDRESS else kind
        return Move(kind, position, payer, receiver, token, amount, token_id)

    match event, parties, words:
        case keys.TRANSFER, [payer, receiver], [amount, *_]:
            yield transfer(payer, receiver, amount)
        case keys.TRANSFER, [payer, receiver, _], _:
            yield transfer(payer, receiver, 1, int(topics[2], 16))
        case keys.TRANSFER_SINGLE, [_, payer, receiver], [token_id, amount, *_]:
            yield transfer(payer, receiver, amount, token_id)
        case _, [_, payer, receiver], [ids_at, amounts_at, *_] if event == _TRANSFER_BATCH:
            ids, amounts = _word_array(words, ids_at), _word_array(words, amounts_at)
            for token_id, amount in zip(ids, amounts, strict=False):
                yield transfer(payer, receiver, amount, token_id)
        # Many other contracts emit events of these two names, with no tokens behind them.
        case keys.DEPOSIT, [holder], [amount, *_] if token == wrapped:
            yield Move("wrap", position, ZERO_ADDRESS, holder, token, amount)
        case keys.WITHDRAWAL, [holder], [amount, *_] if token == wrapped:
            yield Move("unwrap", position, holder, ZERO_ADDRESS, token, amount)


def _word_array(words: list[int], byte_offset: int) -> list[int]:
    at = byte_offset // 32
    return words[at + 1 : at + 1 + words[at]] if at < len(words) else []


def _wrapping_once(moves: list[Move], wrapped: str | None) -> list[Move]:
    """Some wrapped tokens log a wrap as a mint, and some as both a mint and a deposit."""
    told = Counter((m.payer, m.receiver, m.amount) for m in moves if m.kind in ("wrap", "unwrap"))
    kept = []
    for move in moves:
        if move.token != wrapped or move.kind not in ("mint", "burn"):
            kept.append(move)
        elif told[move.payer, move.receiver, move.amount]:
            told[move.payer, move.receiver, move.amount] -= 1
        else:
            kept.append(replace(move, kind="wrap" if move.kind == "mint" else "unwrap"))
    return kept


def balances(moves: list[Move], chain: Chain) -> dict[str, dict[Asset, int]]:
    """Each party's net change in each asset. Wrapping changes nobody's: it is ETH either way."""
    net: dict[str, dict[Asset, int]] = defaultdict(lambda: defaultdict(int))
    for move in moves:
        pays_for_wrap = move.kind == "value" and chain.wrapped and move.receiver == chain.wrapped
        if move.kind in ("wrap", "unwrap") or pays_for_wrap:
            continue
        asset = (None if move.token == chain.wrapped else move.token, move.token_id is not None)
        for party, change in ((move.payer, -move.amount), (move.receiver, move.amount)):
            if party is not None and party != ZERO_ADDRESS:
                net[party][asset] += change
    changed = {party: {a: n for a, n in assets.items() if n} for party, assets in net.items()}
    return {party: assets for party, assets in changed.items() if assets}
