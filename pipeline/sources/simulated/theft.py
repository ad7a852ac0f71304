"""A story around one incident: the thief is funded, and later swaps and passes on the loot."""

import random
from dataclasses import replace

from pipeline.sources.simulated.calls import Call
from pipeline.sources.simulated.world import ETHER, ROUTER, WRAPPED_ETHER, World

_FUNDED_BLOCKS_BEFORE = 6
_GAS_MONEY = ETHER // 100


class Theft:
    """It draws from a generator of its own, so the traffic around it stays as it would be."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self.funder, self.thief, *self.mules = ("0x" + rng.randbytes(20).hex() for _ in range(5))
        self.hash: str | None = None  # of the theft itself
        self.hashes: dict[str, str] = {}  # of the steps so far, by name
        self._planned: dict[int, tuple[str, Call]] = {}

    def prepare(self, block: int, theft_block: int) -> None:
        if not self.hashes and not self._planned:
            funding = Call(self.funder, self.thief, 21_000, ETHER // 2, nonce=41)
            self._planned[max(block, theft_block - _FUNDED_BLOCKS_BEFORE)] = "funding", funding

    def commit(self, attack: Call, tx_hash: str, world: World, block: int) -> None:
        """Make the thief the sender of an attack whose last log pays its sender in dollars."""
        self.hash, payment, dollar = tx_hash, attack.logs.pop(), replace(world.tokens[0])
        loot = int(payment["data"], 16)
        attack.sender, attack.nonce = self.thief, 0
        _sell_all(attack, world.tokens[1].address)
        attack.transfer(dollar.address, attack.to or "", self.thief, loot)
        wei = int(loot / dollar.units_per_wei) - ETHER
        swap = Call(self.thief, ROUTER, 140_000, nonce=1)
        swap.calling("swapExactTokensForTokens(uint256,uint256,address[],address,uint256)", loot)
        # At this rate the pool takes all of the loot.
        dollar.units_per_wei = loot / wei
        world.swap(swap, dollar, self.thief, wei, buy=False)
        unwrap = Call(self.thief, WRAPPED_ETHER, 36_000, nonce=2).calling("withdraw(uint256)", wei)
        unwrap.emit(WRAPPED_ETHER, "event Withdrawal(address,uint256)", (self.thief,), wei)
        first, second, third = self.mules
        twin = first[:6] + self._rng.randbytes(16).hex() + first[-4:]
        steps = {
            "swap": swap,
            "unwrap": unwrap,
            "hop 1": Call(self.thief, first, 21_000, wei, nonce=3),
            "poisoning": Call(twin, self.thief, 21_000, 10**9, nonce=0),
            "hop 2": Call(first, second, 21_000, wei - _GAS_MONEY, nonce=0),
            "hop 3": Call(second, third, 21_000, wei - 2 * _GAS_MONEY, nonce=0),
        }
        self._planned |= {block + 2 * turn: step for turn, step in enumerate(steps.items(), 1)}

    def due(self, block: int) -> tuple[Call, str] | None:
        """Give the step that opens this block, with its hash."""
        if block not in self._planned:
            return None
        name, call = self._planned.pop(block)
        self.hashes[name] = "0x" + self._rng.randbytes(32).hex()
        return call, self.hashes[name]


def _sell_all(attack: Call, token: str) -> None:
    """Have the attack sell back all that is left of the token, so that the loot is its one gain."""
    bought, pledged, sold = (log for log in attack.logs if log["address"] == token)
    sold["data"] = f"0x{int(bought['data'], 16) - int(pledged['data'], 16):064x}"
