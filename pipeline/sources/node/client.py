"""JSON-RPC calls, sent in concurrent batches that shrink when the node refuses them."""

import asyncio
import itertools
import math
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UnavailableError
from pipeline.core.retry import RetryPolicy
from pipeline.sources.node.transport import Reply, Transport

Call = tuple[str, list[object]]

NO_SUCH_METHOD = (-32601, -32004)

_GROW_AFTER = 50  # full batches answered in a row
_THROTTLED = re.compile(r"rate.?limit|too many requests|per second|capacity|throttl|quota", re.I)
_REVERTED = re.compile(r"revert|opcode|out ?of ?gas|invalid ?jump|stack|\bE?VM ?(ex|err)", re.I)
_TOO_MUCH = re.compile(r"batch|too (large|big)|size|exceed|limit", re.I)


@dataclass(frozen=True)
class Failure:
    cause: str
    code: int | None = None  # of a JSON-RPC error; None if the node gave no answer at all
    is_throttle: bool = False
    is_too_much: bool = False  # a smaller batch may do
    is_revert: bool = False  # the contract that was called failed


Result = bytes | Failure


class _Answer(msgspec.Struct):
    id: Any = None
    result: msgspec.Raw = msgspec.Raw()
    error: Any = None


_decode_answers = msgspec.json.Decoder(_Answer | list[_Answer | None]).decode


class Client:
    def __init__(self, transport: Transport, config: RpcConfig) -> None:
        self.transport, self._config = transport, config
        self._retry = RetryPolicy(config.backoff_seconds)
        self._most = min(config.batch_size, math.ceil(config.rps or config.batch_size))
        self.batch_size = self._most
        self._answered = 0
        self._slots = asyncio.Semaphore(config.concurrency)
        self._ids = itertools.count(1)

    async def call(self, calls: Sequence[Call]) -> list[Result]:
        """Give each call's result as JSON, or why there is none, in the order of the calls."""
        results: dict[int, Result] = {}
        waiting = deque(range(len(calls)))
        throttles = [0] * len(calls)
        share = math.ceil(len(calls) / self._config.concurrency)

        async def work() -> None:
            while waiting:
                async with self._slots:
                    count = min(self.batch_size, share, len(waiting))
                    places = [waiting.popleft() for _ in range(count)]
                    answers = await self._exchange([calls[p] for p in places]) if places else []
                for place, answer in zip(places, answers, strict=True):
                    results[place] = answer
                    if isinstance(answer, Failure) and self._again(answer, count, throttles, place):
                        waiting.append(place)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(self._config.concurrency, len(calls))):
                    workers.create_task(work())
        except ExceptionGroup as failures:  # the first has ended the others
            raise failures.exceptions[0] from None
        return [results[place] for place in range(len(calls))]

    def _again(self, failure: Failure, count: int, throttles: list[int], place: int) -> bool:
        """Each repeat halves the batch or uses up a retry, so this ends."""
        if failure.is_throttle:
            throttles[place] += 1
            if throttles[place] <= self._config.retries:
                self.transport.pause(self._retry.pause(throttles[place]))
                return True
        return failure.is_too_much and count > 1

    async def _exchange(self, calls: Sequence[Call]) -> list[Result]:
        ids = [next(self._ids) for _ in calls]
        requests = [
            {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            for number, (method, params) in zip(ids, calls, strict=True)
        ]
        # Some nodes take no batch at all, not even of one.
        body = msgspec.json.encode(requests if len(requests) > 1 else requests[0])
        results = self._results(await self.transport.post(body, len(calls)), ids)
        if any(isinstance(r, Failure) and (r.is_too_much or r.is_throttle) for r in results):
            self.batch_size, self._answered = min(self.batch_size, max(len(calls) // 2, 1)), 0
        elif len(calls) == self.batch_size:
            self._answered += 1
            if self._answered >= _GROW_AFTER:
                self.batch_size, self._answered = min(2 * self.batch_size, self._most), 0
        return results

    def _results(self, reply: Reply, ids: list[int]) -> list[Result]:
        try:
            decoded = _decode_answers(reply.body)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            decoded = []
        answers = [a for a in (decoded if isinstance(decoded, list) else [decoded]) if a]
        by_id = {str(answer.id): answer for answer in answers}
        # An error that is no call's own is about the request as a whole.
        general = next((a.error for a in answers if a.error and str(a.id) == "None"), None)
        if reply.status != 200:
            failure = self._http_failure(reply, answers[0].error if answers else None, len(ids))
            return [failure] * len(ids)
        if general:
            absent = self._rpc_failure(general, is_too_much=True)
        else:
            cause = "the reply lacks this call" if answers else "the reply is not JSON-RPC"
            absent = Failure(cause, is_too_much=True)
        return [self._result(by_id[str(n)]) if str(n) in by_id else absent for n in ids]

    def _result(self, answer: _Answer) -> Result:
        if answer.error:
            return self._rpc_failure(answer.error)
        return bytes(answer.result) or b"null"

    def _rpc_failure(self, error: Any, *, is_too_much: bool = False) -> Failure:
        details = error if isinstance(error, dict) else {"message": error}
        code = details["code"] if type(details.get("code")) is int else 0
        message = str(details.get("message", ""))[:2000]
        cause = f"the node answered error {code}: {self.transport.scrubbed(message)}"
        # The rest of such a message is the contract's own words, and says nothing of the node.
        if code == 3 or _REVERTED.search(message):
            return Failure(cause, code, is_too_much=is_too_much, is_revert=True)
        return Failure(
            cause,
            code,
            is_throttle=code == 429 or bool(_THROTTLED.search(message)),
            is_too_much=is_too_much or code in (-32003, -32005) or bool(_TOO_MUCH.search(message)),
        )

    def _http_failure(self, reply: Reply, error: Any, count: int) -> Failure:
        if reply.status is None:
            return Failure(reply.problem, is_too_much=reply.problem.startswith("no reply"))
        told = self._rpc_failure(error) if error else None
        cause = f"HTTP {reply.status}; {told.cause}" if told else f"HTTP {reply.status}"
        if reply.retry_after is not None:
            if reply.retry_after > self._config.patience_seconds:
                raise UnavailableError(
                    f"the node asks to be left alone for {reply.retry_after:,.0f} s ({cause}); "
                    "run the command again then"
                )
            self.transport.pause(reply.retry_after)
        if reply.status == 401 or (reply.status in (402, 403) and count == 1 and not told):
            raise UnavailableError(f"the node refused access ({cause}); check the key in its URL")
        if reply.status == 429 or reply.retry_after is not None:
            return Failure(cause, is_throttle=True)
        if 300 <= reply.status < 400:
            cause += ", a redirect; give the final URL"
        return Failure(cause, told.code if told else None, is_too_much=True)
