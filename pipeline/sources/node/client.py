"""JSON-RPC calls, sent in concurrent batches, and more slowly when the node is in trouble."""

import asyncio
import itertools
import logging
import math
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UnavailableError
from pipeline.sources.node.failures import Failure, Result, classified, told
from pipeline.sources.node.pace import Pace
from pipeline.sources.node.transport import Reply, Transport

Call = tuple[str, list[object]]

# The longest pause, in backoffs: short where blocks can do without the calls or without the node.
_MOST_BACKOFFS, _FEW_BACKOFFS = 32, 4
_LONGEST_WAIT = 30.0  # seconds, for a node that has a spare
_FEWEST_SETBACKS = 3  # in a row, before calls that still wait are given up

_log = logging.getLogger(__name__)


class _Answer(msgspec.Struct):
    id: Any = None
    result: msgspec.Raw = msgspec.Raw()
    error: Any = None


_decode_answers = msgspec.json.Decoder(_Answer | list[_Answer | None]).decode


class Client:
    """With `has_spare`, another node can be asked, so this one is given up early."""

    def __init__(
        self,
        transport: Transport,
        config: RpcConfig,
        *,
        is_aside: bool = False,
        has_spare: bool = False,
    ) -> None:
        self.transport, self._config = transport, config
        self._is_aside, self._has_spare = is_aside, has_spare
        backoffs = _FEW_BACKOFFS if is_aside or has_spare else _MOST_BACKOFFS
        self._pace = Pace(config, backoffs * config.backoff_seconds)
        self._slots, self._only_slot = asyncio.Semaphore(config.concurrency), asyncio.Lock()
        self._ids = itertools.count(1)
        self._trouble, self._trouble_count = Failure(""), 0  # the latest, and its request's size
        self._has_answered = self._has_warned = False

    async def call(self, calls: Sequence[Call], retries: int = 0) -> list[Result]:
        """Give each call's result as JSON, or why there is none, in the order of the calls."""
        results: dict[int, Result] = {}
        waiting = deque(range(len(calls)))
        tries: Counter[int] = Counter()
        share, began = math.ceil(len(calls) / self._config.concurrency), self._pace.setbacks

        async def turn() -> None:
            if self._is_hopeless(began, retries):
                unasked = [place for place in waiting if place not in results]
                results.update(dict.fromkeys(unasked, self._trouble))
                waiting.clear()
            most = len(calls) if self._pace.is_wary else share
            places = [waiting.popleft() for _ in range(min(self._size, most, len(waiting)))]
            answers = await self._exchange([calls[p] for p in places]) if places else []
            # Those that a throttle cut off from a batch have not had their chance.
            is_cut_off = any(isinstance(answer, bytes) for answer in answers)
            for place, answer in zip(places, answers, strict=True):
                results[place] = answer
                if isinstance(answer, Failure):
                    results[place] = replace(answer, is_spent=answer.is_trouble)
                    tries[place] += not (is_cut_off and retries)
                    if self._again(answer, len(places), retries - tries[place]):
                        waiting.append(place)

        async def work() -> None:
            while waiting:
                async with self._slots, self._only_slot if self._pace.is_wary else nullcontext():
                    await turn()

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(self._config.concurrency, len(calls))):
                    workers.create_task(work())
        except ExceptionGroup as failures:  # the first has ended the others
            raise failures.exceptions[0] from None
        return [results[place] for place in range(len(calls))]

    @property
    def _size(self) -> int:
        return self._pace.batch_size

    def _again(self, failure: Failure, count: int, retries_left: int) -> bool:
        """Each repeat follows an answer, uses up a retry or leads to a smaller batch."""
        if count > 1 and (failure.is_too_much or _may_be_size(failure)):
            return True
        # Traces are dear and may fail for good, so only a known limit has them asked again.
        is_passing = failure.is_throttle if self._is_aside else failure.is_trouble
        return is_passing and retries_left >= 0

    def _is_hopeless(self, began: int, retries: int) -> bool:
        """Say whether so many requests have failed in a row that the rest need not be sent."""
        setbacks = min(self._pace.in_a_row, self._pace.setbacks - began)
        if self._has_spare and self.transport.paused_seconds() > _LONGEST_WAIT:
            return True
        if self._has_spare and setbacks > 1 and self.transport.is_silent:
            return True
        is_smallest = self._trouble_count == 1 or not _may_be_size(self._trouble)
        return is_smallest and setbacks >= max(retries + 1, _FEWEST_SETBACKS)

    async def _exchange(self, calls: Sequence[Call]) -> list[Result]:
        ids = [next(self._ids) for _ in calls]
        requests = [
            {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            for number, (method, params) in zip(ids, calls, strict=True)
        ]
        # Some nodes take no batch at all, not even of one.
        body = msgspec.json.encode(requests if len(requests) > 1 else requests[0])
        setbacks = self._pace.setbacks
        results = self._results(await self.transport.post(body, len(calls)), ids)
        if any(isinstance(result, Failure) and result.is_too_much for result in results):
            self._pace.shrink(len(calls) // 2)
        elif setbacks == self._pace.setbacks:  # requests that were in flight together count once
            self._adapt(results)
        return results

    def _adapt(self, results: list[Result]) -> None:
        troubles = [r for r in results if isinstance(r, Failure) and r.is_trouble]
        count = len(results)
        if not troubles:
            self._has_answered = True
            self.transport.pause(self._pace.answered(count))
            return
        self._trouble, self._trouble_count = troubles[0], count
        may_be_size = _may_be_size(troubles[0])
        pause = self._pace.failed(count, count - len(troubles), may_be_size=may_be_size)
        self.transport.pause(pause)
        if self._has_answered and not (self._has_warned or self._is_aside):
            self._has_warned = True
            _log.warning("slowing down: %s", troubles[0].cause)

    def _results(self, reply: Reply, ids: list[int]) -> list[Result]:
        try:
            decoded = _decode_answers(reply.body)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            decoded = []
        answers = [a for a in (decoded if isinstance(decoded, list) else [decoded]) if a]
        if reply.status != 200:
            failure = self._http_failure(reply, answers[0].error if answers else None, len(ids))
            return [failure] * len(ids)
        by_id = {str(answer.id): answer for answer in answers}
        # An error that is no call's own is about the request as a whole.
        if general := next((a.error for a in answers if a.error and str(a.id) == "None"), None):
            absent = _wholesale(self._rpc_failure(general), len(ids))
        elif answers:
            absent = Failure("the reply lacks this call", is_too_much=True)
        else:
            absent = _wholesale(Failure("the reply is not JSON-RPC", is_trouble=True), len(ids))
        return [self._result(by_id[str(n)]) if str(n) in by_id else absent for n in ids]

    def _result(self, answer: _Answer) -> Result:
        if answer.error:
            return self._rpc_failure(answer.error)
        return bytes(answer.result) or b"null"

    def _rpc_failure(self, error: Any) -> Failure:
        code, message = told(error)
        cause = f"the node answered error {code}: {self.transport.scrubbed(message)}"
        return classified(cause, code, message)

    def _http_failure(self, reply: Reply, error: Any, count: int) -> Failure:
        if reply.status is None:
            return Failure(reply.problem, is_trouble=True, is_wholesale=True)
        said = self._rpc_failure(error) if error else None
        cause = f"HTTP {reply.status}; {said.cause}" if said else f"HTTP {reply.status}"
        if reply.retry_after is not None:
            if reply.retry_after > self._config.patience_seconds and not self._has_spare:
                raise UnavailableError(
                    f"the node asks to be left alone for {reply.retry_after:,.0f} s ({cause}); "
                    "run the command again then"
                )
            self.transport.pause(reply.retry_after)
        if reply.status == 401 or (reply.status in (402, 403) and count == 1 and not said):
            refusal = f"the node refused access ({cause}); check the key in its URL"
            if self._has_spare:
                return Failure(refusal, is_trouble=True)
            raise UnavailableError(refusal)
        if reply.status == 429 or reply.retry_after is not None:
            return Failure(cause, is_trouble=True, is_throttle=True)
        if reply.status == 413:
            return Failure(cause, is_too_much=True)
        if 300 <= reply.status < 400:
            cause += ", a redirect; give the final URL"
        return _wholesale(replace(said or Failure("", is_trouble=True), cause=cause), count)


def _wholesale(failure: Failure, count: int) -> Failure:
    """An error for a whole batch cannot be taken as the answer to each of its calls."""
    if failure.is_too_much or (count == 1 and not failure.is_trouble):
        return failure
    return replace(failure, is_trouble=True, is_wholesale=True, is_revert=False)


def _may_be_size(failure: Failure) -> bool:
    return failure.is_throttle or failure.is_wholesale
