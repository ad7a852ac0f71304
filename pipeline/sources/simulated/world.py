"""The simulated chain's tokens, pools, applications and accounts, which keep arriving."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from pipeline.sources.simulated.calls import Call

ETHER = 10**18
# Named in the shipped lists, so that the demo can speak in units.
WRAPPED_ETHER, DOLLAR, GOVERNANCE, ROUTER, LENDER, VAULT = (
    f"0x{digit * 4}{'0' * 32}{digit * 4}" for digit in "abcdef"
)

T = TypeVar("T")


@dataclass
class Token:
    address: str
    pool: str  # pairs it with wrapped ether
    units_per_wei: float
    ether_reserve: int

    def units(self, wei: float) -> int:
        return max(1, int(wei * self.units_per_wei))


@dataclass(frozen=True)
class Application:
    """A contract with its own functions, each of which runs a few of its own events."""

    address: str
    token: Token
    functions: tuple[tuple[str, tuple[str, ...]], ...]


class World:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.tokens = [
            Token(DOLLAR, self.address(), 2_500 * 1e6 / ETHER, 40_000 * ETHER),
            Token(GOVERNANCE, self.address(), 800.0, 6_000 * ETHER),
        ]
        self.accounts = [self.address() for _ in range(400)]
        self.bots = [(self.address(), self.address()) for _ in range(4)]
        self.collections = [self.address() for _ in range(5)]
        self.sequencer, self.inbox = self.address(), self.address()
        self.applications: list[Application] = []
        for _ in range(12):
            self.new_token()
            self.new_application()

    def address(self) -> str:
        return self.bytes(20)

    def bytes(self, count: int) -> str:
        return "0x" + self.rng.randbytes(count).hex()

    def popular(self, items: Sequence[T]) -> T:
        """Pick by Zipf's law: the k-th item about 1/k as often as the first."""
        return items[int((len(items) + 1) ** self.rng.random()) - 1]

    def account(self) -> str:
        """Pick an account; one pick in eight is new."""
        if self.rng.random() < 0.125:
            fresh = self.address()
            if len(self.accounts) < 200_000:
                self.accounts.append(fresh)
            else:
                self.accounts[self.rng.randrange(10_000, len(self.accounts))] = fresh
            return fresh
        return self.rng.choice(self.accounts)

    def wei(self, typical_ether: float, spread: float = 1.4) -> int:
        return int(typical_ether * ETHER * math.exp(self.rng.gauss(0, spread))) + 1

    def gas(self, typical: int, spread: float = 0.15) -> int:
        return max(21_000, int(typical * math.exp(self.rng.gauss(0, spread))))

    def new_token(self) -> Token:
        price = 10 ** self.rng.uniform(0, 7)
        self.tokens.append(Token(self.address(), self.address(), price, self.wei(1_000, 0.5)))
        return self.tokens[-1]

    def new_application(self) -> Application:
        events = [self.bytes(32) for _ in range(self.rng.randint(2, 5))]
        steps = [*events, "pay", "receive"]
        functions = tuple(
            (self.bytes(4), tuple(self.rng.choices(steps, k=self.rng.randint(1, 7))))
            for _ in range(self.rng.randint(2, 6))
        )
        self.applications.append(Application(self.address(), self.popular(self.tokens), functions))
        return self.applications[-1]

    def swap(self, call: Call, token: Token, trader: str, wei: int, *, buy: bool) -> int:
        """Trade about `wei` worth on the token's pool; return the units of the token."""
        units = token.units(wei)
        paid, received = (WRAPPED_ETHER, wei), (token.address, units)
        if not buy:
            paid, received = received, paid
        call.transfer(paid[0], trader, token.pool, paid[1])
        call.transfer(received[0], token.pool, trader, received[1])
        impact = min(0.3, wei / token.ether_reserve)
        token.units_per_wei *= 1 - impact if buy else 1 + impact
        reserves = (token.ether_reserve, token.units(token.ether_reserve))
        call.emit(token.pool, "event Sync(uint112,uint112)", (), *reserves)
        amounts = (wei, 0, 0, units) if buy else (0, units, wei, 0)
        event = "event Swap(address,uint256,uint256,uint256,uint256,address)"
        call.emit(token.pool, event, (call.to or trader, trader), *amounts)
        return units

    def repay_flash_loan(self, call: Call, borrower: str, wei: int) -> None:
        call.transfer(WRAPPED_ETHER, borrower, VAULT, wei)
        event = "event FlashLoan(address,address,uint256,uint256)"
        call.emit(VAULT, event, (borrower, WRAPPED_ETHER), wei, 0)
