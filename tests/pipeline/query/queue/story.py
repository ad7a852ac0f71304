"""A small chain with known characters: everyday swaps, a noisy bot, and one theft."""

from tests.pipeline.learning.triage.cases import (
    DOLLAR,
    ETHER,
    POOL,
    USDC,
    VAULT,
    WETH,
    address,
    call,
    log,
    ordinary_traffic,
    transfer,
)

BOT, THIEF, LAIR, TREASURY = map(address, ("bot", "thief", "lair", "treasury"))
PAYER = address(7)
START = 1_700_000_000


def hash_of(record):
    return record["transaction"]["hash"]


def at(seconds, record, chain_id=1):
    return {**record, "timestamp": START + seconds, "chain_id": chain_id}


def bot_run(number, dollars=900, **options):
    """A flash loan and a small profit, each time from a fresh account."""
    amount = dollars * DOLLAR
    return call(
        transfer(USDC, VAULT, BOT, amount),
        transfer(USDC, BOT, POOL, amount),
        transfer(WETH, POOL, BOT, amount * ETHER // DOLLAR // 2000),
        log(POOL, "Sync(uint112,uint112)", (), 10**14, 10**23),
        transfer(USDC, BOT, VAULT, amount),
        *options.pop("also", ()),
        **{"sender": address(f"bot {number}"), "to": BOT, "nonce": 0, "gas": 900_000, **options},
        data="0xb07b07b0",
    )


def theft():
    loot = 40_000_000 * DOLLAR
    moves = transfer(USDC, VAULT, LAIR, loot), transfer(USDC, LAIR, THIEF, loot)
    return call(*moves, sender=THIEF, to=LAIR, nonce=0, gas=3_000_000, data="0xdeadbeef")


def payment_to(receiver, sender=PAYER, **options):
    return call(transfer(USDC, sender, receiver, 80 * DOLLAR), sender=sender, to=USDC, **options)


class Story:
    def __init__(self):
        everyday = [at(0, record) for record in ordinary_traffic(1200)]
        self.theft = at(100, theft())
        self.payment = at(200, payment_to(TREASURY))
        self.bots = [at(1000 * (1 + number), bot_run(number)) for number in range(8)]
        self.records = [*everyday, self.theft, self.payment, *self.bots]
