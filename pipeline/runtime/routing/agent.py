"""The thread that serves extensions, so that the engine only ever appends to a bounded queue."""

import threading
from collections import deque
from collections.abc import Callable

from pipeline.core.errors import GolemError
from pipeline.core.messages import Alert
from pipeline.runtime.extensions.host import Host
from pipeline.runtime.routing.turns import Turns

# A backfill can tick faster than turns go. Further behind than this, ticks share one turn.
_MAX_TURNS_BEHIND = 100


class Agent:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._turns = Turns(host)
        self._limit = host.config.extensions.max_pending
        self._changed = threading.Condition()
        self._notes: deque[tuple[str, Alert | GolemError]] = deque(maxlen=self._limit)
        self._waiting: list[tuple[int, Alert]] = []  # each with the tick of its turn
        self._ticks = self._turned = self._dropped = 0
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="golem agent", daemon=True)
        self._thread.start()

    @property
    def pending(self) -> int:
        return len(self._waiting)

    def tell_error(self, error: GolemError) -> None:
        self._note("on_error", error)

    def offer(self, alert: Alert) -> None:
        self._note("on_send_message", alert)
        with self._changed:
            if alert.hash is not None:
                self._waiting = [w for w in self._waiting if not _same(w[1], alert)]
            if not alert.withdrawn:
                self._waiting.append((self._ticks + 1, alert))
            if len(self._waiting) > self._limit:
                self._waiting.remove(min(self._waiting, key=lambda w: w[1].score or 1))
                self._drop()

    def tick(self) -> None:
        with self._changed:
            self._ticks += 1
            self._changed.notify()

    def close(self) -> None:
        """Give the alerts still waiting a last turn, for as long as the settings allow."""
        with self._changed:
            self._ticks += any(tick > self._ticks for tick, _ in self._waiting)
            self._closing = True
            self._changed.notify()
        seconds = self._host.config.extensions.shutdown_seconds
        self._thread.join(seconds)
        if self._thread.is_alive():
            self._turns.abandoned.set()
            self._host.warn(
                "turns",
                f"the extensions had not finished after {seconds:g} s; every alert is stored, "
                "and `golem route --run HASH` analyses one",
            )

    def _note(self, hook: str, value: Alert | GolemError) -> None:
        if self._host.registry.having(hook):
            with self._changed:
                if len(self._notes) == self._limit:
                    self._drop()
                self._notes.append((hook, value))
                self._changed.notify()

    def _drop(self) -> None:
        self._dropped += 1
        if str(self._dropped).rstrip("0") == "1":
            self._host.warn(
                "pending alerts",
                f"the extensions are {self._limit} alerts behind and have missed {self._dropped}; "
                "every alert is stored",
            )

    def _run(self) -> None:
        while not self._turns.abandoned.is_set() and self._wait_for_work():
            self._guarded(self._deliver)
            self._guarded(self._turn)
        self._guarded(self._host.close)

    def _wait_for_work(self) -> bool:
        def has_work() -> bool:
            return bool(self._notes) or self._turned < self._ticks

        with self._changed:
            self._changed.wait_for(lambda: has_work() or self._closing)
            return has_work()

    def _deliver(self) -> None:
        while self._notes and not self._turns.abandoned.is_set():
            self._host.registry.notify(*self._notes.popleft())

    def _turn(self) -> None:
        with self._changed:
            behind = self._ticks - self._turned
            if not behind:
                return
            tick = self._turned = self._ticks if behind > _MAX_TURNS_BEHIND else self._turned + 1
            due = [alert for turn, alert in self._waiting if turn <= tick]
            self._waiting = [(turn, alert) for turn, alert in self._waiting if turn > tick]
        self._turns.remember(due)
        self._turns.take(tick, due, self._deliver)
        if due:
            self._host.cortex.write_engine(active_count=min(self.pending, 2**16 - 1))

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as cause:
            error = GolemError(f"a turn failed: {cause}")
            error.__cause__ = cause
            self._host.report(error, "turn")


def _same(one: Alert, other: Alert) -> bool:
    return (one.chain_id, one.hash) == (other.chain_id, other.hash)
