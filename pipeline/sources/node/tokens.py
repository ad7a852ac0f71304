"""Asks tokens for their symbol, decimals and name, in the background."""

import asyncio
import logging
import re
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from itertools import islice

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.evm.names.tokens import MOST_DECIMALS
from pipeline.sources.node.client import Call
from pipeline.sources.node.failures import Failure, Result, is_not_offered
from pipeline.sources.node.lane import Lane, Trust, pause_after
from pipeline.sources.node.transport import Transport
from storage.types.values import Token

_SELECTORS = ("0x95d89b41", "0x313ce567", "0x06fdde03")  # symbol(), decimals(), name()
_GAS = hex(1_000_000)  # bounds what a hostile token can make the node do, or send
_LONGEST_TEXT = 128
_AT_ONCE = 24
# A token that finds no room is asked when it next moves.
_MOST_WAITING, _MOST_REMEMBERED = 10_000, 200_000
_LOOK_SECONDS = 0.01
_STUCK_WAITS = 3
_NO_OLD_STATE = re.compile(r"trie node|state|prun|archive|histor", re.I)

_log = logging.getLogger(__name__)


class Tokens:
    """Its coroutines run on the connection's loop. `take` and `unanswered` are for the follower."""

    def __init__(
        self,
        transport: Callable[[], Transport],
        config: RpcConfig,
        known_among: Callable[[Collection[str]], Collection[str]],
    ) -> None:
        self._lane, self._config = Lane(transport, config, config.batch_size), config
        self._known_among = known_among
        self._met: set[str] = set()
        self._owed: dict[str, int] = {}  # by address, the height at which it was met
        self._due: dict[str, None] = {}
        self._failed: list[str] = []
        self._answers: deque[Token] = deque()
        self._rounds, self._next_round = 0, 0.0
        self._worker: asyncio.Task[None] | None = None
        self._trust = Trust(config)
        self._is_refused = False

    def forget_refusal(self) -> None:
        self._is_refused, self._next_round = False, 0.0

    def take(self) -> list[Token]:
        answers = [self._answers.popleft() for _ in range(len(self._answers))]
        for token in answers:
            self._owed.pop(token.address, None)
        return answers

    def unanswered(self) -> dict[str, int]:
        return self._owed.copy()

    async def meet(self, heights: Mapping[str, int], *, wait: bool) -> None:
        """Ask those that are new. With `wait`, give a node that keeps up a moment to answer."""
        if len(self._met) > _MOST_REMEMBERED:
            self._met = set(self.unanswered())
        unmet = [address for address in heights if address not in self._met]
        known = set(self._known_among(unmet)) if unmet else set()
        new = [a for a in unmet if a not in known][: max(_MOST_WAITING - len(self._owed), 0)]
        self._met.update(known, new)
        self._owed.update({address: heights[address] for address in new})
        self._due.update(dict.fromkeys(new))
        self._wake()
        deadline = time.monotonic() + self._config.extras_wait_seconds
        while wait and self._trust and not self._is_refused and self._due.keys() & heights:
            await asyncio.sleep(_LOOK_SECONDS)
            if time.monotonic() > deadline:
                self._trust.lose()

    async def finish(self) -> None:
        """Give those that failed a last try, and wait for as long as the node answers in time."""
        self._next_round = self._next_round if self._is_refused else 0.0
        self._wake()
        while self._worker and not self._worker.done():
            if self._lane.transport.delay() > _STUCK_WAITS * self._config.extras_wait_seconds:
                return
            await asyncio.sleep(_LOOK_SECONDS)

    def _wake(self) -> None:
        if self._failed and time.monotonic() >= self._next_round:
            self._due, self._failed = dict.fromkeys(self._failed) | self._due, []
            self._rounds, self._is_refused = self._rounds + 1, False
        if self._worker and self._worker.done():
            self._worker.result()
            self._worker = None
        if self._due and not self._worker and not self._is_refused:
            self._worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        while self._due and not self._is_refused:
            addresses = list(islice(reversed(self._due), _AT_ONCE))  # the newest first
            started = time.monotonic()
            outcomes = await self._ask(addresses)
            for address, outcome in outcomes.items():
                del self._due[address]
                if isinstance(outcome, Token):
                    self._answers.append(outcome)
                else:
                    self._fail(address, outcome)
            is_answer = any(isinstance(outcome, Token) for outcome in outcomes.values())
            self._trust.note(is_answer=is_answer, seconds=time.monotonic() - started)
            if not is_answer:
                self._failed, self._due = [*self._failed, *self._due], {}
                self._trust.lose()
        self._rounds = self._rounds if self._failed else 0

    def _fail(self, address: str, failure: Failure) -> None:
        if not self._failed:
            self._next_round = time.monotonic() + pause_after(self._rounds, self._config)
        self._failed.append(address)
        if is_not_offered(failure) and not self._is_refused:
            self._is_refused = True
            if not self._rounds:
                _log.warning("new tokens stay unnamed while eth_call is refused: %s", failure.cause)

    async def _ask(self, addresses: list[str]) -> dict[str, Token | Failure]:
        """Ask at the latest block, since most nodes keep no old state."""
        results = await self._call(dict.fromkeys(addresses, "latest"))
        # No code is there: the token is gone, or a node behind the same URL lags.
        silent = {a: hex(self._owed[a]) for a in addresses if set(results[a]) == {b'"0x"'}}
        for address, older in (await self._call(silent)).items():
            if not any(isinstance(r, Failure) and _NO_OLD_STATE.search(r.cause) for r in older):
                results[address] = older
        return {address: token_of(address, results[address]) for address in addresses}

    async def _call(self, blocks: Mapping[str, str]) -> dict[str, list[Result]]:
        calls: list[Call] = [
            ("eth_call", [{"to": address, "data": selector, "gas": _GAS}, block])
            for address, block in blocks.items()
            for selector in _SELECTORS
        ]
        results = iter(await self._lane.call(calls))
        return {address: list(islice(results, len(_SELECTORS))) for address in blocks}


def token_of(address: str, results: list[Result]) -> Token | Failure:
    """A revert or nonsense is the token's answer. Any other failure is the node's."""
    for result in results:
        if isinstance(result, Failure) and not result.is_revert:
            return result
    symbol, decimals, name = map(_returned, results)
    places = int.from_bytes(decimals[:32]) if len(decimals) >= 32 else None
    return Token(
        address, _text(symbol), None if (places or 0) > MOST_DECIMALS else places, _text(name)
    )


def _returned(result: Result) -> bytes:
    if isinstance(result, Failure):
        return b""
    try:
        return bytes.fromhex(msgspec.json.decode(result, type=str).removeprefix("0x"))
    except (ValueError, msgspec.DecodeError):
        return b""


def _text(data: bytes) -> str | None:
    """Read an ABI string, or the bytes32 of early tokens, which old Vyper pads with zeros."""
    if data[:1] != b"\0":
        raw = data[:32] if len(data) >= 32 else b""
    else:
        start = int.from_bytes(data[:32]) + 32
        size = int.from_bytes(data[start - 32 : start])
        raw = data[start : start + size] if start + size <= len(data) else b""
    return raw.decode(errors="replace").replace("\0", "").strip()[:_LONGEST_TEXT] or None
