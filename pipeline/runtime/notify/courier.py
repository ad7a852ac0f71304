"""One destination's thread, so that one that fails or hangs holds up nothing else."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping

from pipeline.core.retry import RetryPolicy
from pipeline.runtime.notify.message import Message
from pipeline.runtime.notify.outcome import Failure
from pipeline.runtime.notify.targets import Target
from storage import StorageError
from storage.write.outbox import Outboxes

_log = logging.getLogger(__name__)

_RETRY = RetryPolicy(first_seconds=0.5, longest_seconds=60)
_POLL_SECONDS = 1  # a commit wakes it sooner
# At the end of a run, a destination gets this long from its last answer to take the next message.
GRACE_SECONDS = 3


class Courier:
    """Sends in order. An alert leaves its queue only after the destination has answered."""

    def __init__(
        self,
        name: str,
        target: Target,
        shards: Mapping[int, Outboxes],
        on_delivered: Callable[[str], None],
    ) -> None:
        self.name = name
        self.target = target
        self.problem: str | None = None  # while it fails
        self.answered_at = -math.inf
        self._shards = shards
        self._on_delivered = on_delivered
        # Golem's news of itself. It is not stored, as the next run sees for itself how things are.
        self._news: dict[tuple[str, bool], Message] = {}
        self._news_lock = threading.Lock()
        self._failures, self._next_try = 0, 0.0
        self._ending_at: float | None = None
        self._is_stopped = False
        self._wanted = threading.Event()
        self.thread = threading.Thread(target=self._run, name=f"notify-{name}", daemon=True)
        self.thread.start()

    def wake(self) -> None:
        self._wanted.set()

    def retarget(self, target: Target) -> None:
        if target.subscription.stamp != self.target.subscription.stamp:
            self._failures, self._next_try, self.problem = 0, 0.0, None
        self.target = target
        self.wake()

    def tell(self, message: Message) -> None:
        with self._news_lock:
            self._news.pop((message.key, message.is_over), None)
            self._news[message.key, message.is_over] = message
        self.wake()

    def finish(self) -> None:
        """End once nothing waits, or once the destination has stopped taking messages."""
        self._ending_at = time.monotonic()
        self.wake()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def _run(self) -> None:
        while not self._is_stopped:
            self._wanted.clear()
            ending_at = self._ending_at
            pause = self._next_try - time.monotonic()
            if pause <= 0 and self._send_round():
                continue
            if ending_at is not None and (
                pause <= 0 or self._next_try > max(ending_at, self.answered_at) + GRACE_SECONDS
            ):
                return
            self._wanted.wait(pause if pause > 0 else _POLL_SECONDS)

    def _send_round(self) -> bool:
        """Try the oldest news and each shard's oldest alert. Say whether anything waited."""
        waited = self._send_news()
        for outboxes in list(self._shards.values()):
            if self._is_stopped or self._next_try > time.monotonic():
                break
            try:
                waited |= self._send_alert(outboxes)
            except Exception as error:
                # A shard that was handed over is its next owner's to deliver.
                if outboxes in list(self._shards.values()):
                    known = isinstance(error, StorageError)
                    self._back_off(Failure(str(error) if known else type(error).__name__))
                    waited = True
        return waited

    def _send_news(self) -> bool:
        with self._news_lock:
            key, message = next(iter(self._news.items()), (None, None))
        if not (key and message and (send := self.target.send_message)):
            return False
        if self._is_settled(send(message), message.title):
            with self._news_lock:
                if self._news.get(key) is message:
                    del self._news[key]
        return True

    def _send_alert(self, outboxes: Outboxes) -> bool:
        account = outboxes.destinations().get(self.name)
        if not account or not (oldest := outboxes.oldest(self.name)):
            return False
        if (wait := account.not_before - time.time()) > 0:  # asked of an earlier run
            self._next_try, self.problem = time.monotonic() + wait, account.problem
            return True
        number, alert = oldest
        target = self.target
        failure = target.send_alert(alert)
        if failure and target is not self.target:
            return True  # the answer of a URL that has since been edited
        if self._is_settled(failure, f"alert {alert.id}"):
            outboxes.settle(self.name, number, alert, failure.problem if failure else None)
            if not failure:
                self._on_delivered(self.name)
        elif failure:
            not_before = failure.wait_seconds and time.time() + failure.wait_seconds
            outboxes.postpone(self.name, failure.problem, not_before)
        return True

    def _is_settled(self, failure: Failure | None, what: str) -> bool:
        if failure and not failure.is_permanent:
            self._back_off(failure)
            return False
        if failure:
            _log.warning("%s refused %s (%s); it is set aside", self.name, what, failure.problem)
        self.problem = failure.problem if failure else None
        self._failures, self.answered_at = 0, time.monotonic()
        return True

    def _back_off(self, failure: Failure) -> None:
        self._failures += 1
        self._next_try = time.monotonic() + max(_RETRY.pause(self._failures), failure.wait_seconds)
        if failure.problem != self.problem:
            _log.warning("%s took no message (%s); trying again", self.name, failure.problem)
        self.problem = failure.problem
