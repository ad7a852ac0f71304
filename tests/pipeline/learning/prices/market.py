"""Small made-up markets on chain 1, and the prices that are stored for them."""

import hashlib
import itertools

from pipeline.sources.simulated.calls import ZERO, Call

WETH = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"
USDC = "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"
TOKEN, POOL, PAYEE = ("0x" + digits * 20 for digits in ("7a", "b0", "ee"))
ETHER, DOLLAR = 10**18, 10**6
START, START_TIME = 20_000_000, 1_717_200_000  # 2024-06-01 00:00 UTC
DAY = 7_200  # blocks
V2 = "event Swap(address,uint256,uint256,uint256,uint256,address)"

_traders = itertools.count(1)


def someone():
    return "0x" + hashlib.sha256(b"%d" % next(_traders)).hexdigest()[:40]


def swap(sold, amount_in, bought, amount_out, trader=None, call=None):
    call = call or Call(trader or someone(), POOL, 100_000)
    call.transfer(sold, call.sender, POOL, amount_in)
    call.transfer(bought, POOL, call.sender, amount_out)
    amounts = (amount_in, 0, 0, amount_out) if sold < bought else (0, amount_in, amount_out, 0)
    return call.emit(POOL, V2, (call.sender, call.sender), *amounts)


def ether_at(dollars, trader=None, ether=1):
    return swap(WETH, ether * ETHER, USDC, ether * dollars * DOLLAR, trader)


def pay(token, amount):
    sender = someone()
    if token is None:
        return Call(sender, PAYEE, 21_000, value=amount)
    return Call(sender, token, 50_000).transfer(token, sender, PAYEE, amount)


def deposit(asset, amount, vault, shares):
    call = Call(someone(), vault, 100_000)
    return call.transfer(asset, call.sender, vault, amount).transfer(
        vault, ZERO, call.sender, shares
    )


def block(offset, *calls, time=None):
    """Loose records, `offset` blocks after the start."""
    return [
        {
            "chain_id": 1,
            "timestamp": time or START_TIME + 12 * offset,
            "transaction": {
                "hash": "0x" + hashlib.sha256(b"%d %d" % (offset, index)).hexdigest(),
                "blockNumber": START + offset,
                "transactionIndex": index,
                "from": call.sender,
                "to": call.to,
                "value": call.value,
                "input": "0x",
            },
            "receipt": {"status": 1, "gasUsed": call.gas_used, "logs": call.logs},
        }
        for index, call in enumerate(calls)
    ]


def steady(first, dollars, count=5):
    return [row for n in range(count) for row in block(first + n, ether_at(dollars))]


def paid(grimoire, records=()):
    """Ingest, and give the rounded dollars of every payment, in chain order."""
    assert not grimoire.ingest_records(records).rejected
    query = "SELECT round(value_usd) AS usd FROM transfers WHERE to_address = ?"
    rows = grimoire.sql(query + " ORDER BY block_number, tx_index", [PAYEE])
    return [row["usd"] for row in rows]
