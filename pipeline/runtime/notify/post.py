"""All of a process's delivery: a courier for each destination, and the watch on Golem itself."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Self

from pipeline.core.config import GolemConfig
from pipeline.core.config.watcher import SettingsWatcher
from pipeline.runtime.notify.courier import GRACE_SECONDS, Courier
from pipeline.runtime.notify.message import own_message
from pipeline.runtime.notify.targets import Target, targets_of
from pipeline.runtime.notify.vigil import Probe, Trouble, Vigil
from pipeline.runtime.notify.webhook import ping
from storage import StorageError
from storage.write.outbox import Outboxes

_log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_DROPS_SECONDS = 60


class Post:
    """Delivers from the shards that are attached to it. Any thread may call it.

    Others may listen to `settings`, which it polls on a thread of its own.
    """

    def __init__(
        self, config: GolemConfig, on_delivered: Callable[[str], None] = lambda _: None
    ) -> None:
        self._config = config
        self._on_delivered = on_delivered
        self._lock = threading.RLock()
        self._shards: dict[int, Outboxes] = {}
        self._couriers: dict[str, Courier] = {}
        self._losses: dict[int, dict[str, tuple[int, int]]] = {}  # dropped and too old, as said
        self._dropped: Counter[str] = Counter()
        self._drops_told: dict[str, tuple[int, float]] = {}
        self._too_old: Counter[str] = Counter()
        self._probe: Probe | None = None
        self._vigil = Vigil()
        self._closing = threading.Event()
        self._take_up(config, targets_of(config))
        self.settings = SettingsWatcher(config)
        self.settings.listen(lambda edited: partial(self._take_up, edited, targets_of(edited)))
        self._thread = threading.Thread(target=self._tend, name="notify", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close(GRACE_SECONDS)

    def attach(self, shard: int, outboxes: Outboxes) -> None:
        """Call this before the shard's first commit, which decides who is owed its alerts."""
        with self._lock:
            self._subscribe(outboxes)
            outboxes.on_queued = self._wake
            self._shards[shard] = outboxes
            self._losses[shard] = _losses(outboxes)
        self._wake()

    def detach(self, shard: int) -> None:
        with self._lock:
            self._count_losses()
            self._shards.pop(shard, None)

    def keep_vigil(self, probe: Probe) -> None:
        """From now on, tell of the troubles that `probe` finds, and ping while there are none."""
        self._probe = probe
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()

    def tell(self, key: str, lead: str, text: str) -> None:
        """Give news of Golem itself to those who hear of its health."""
        for name, courier in list(self._couriers.items()):
            if courier.target.hears_health and key != f"destination:{name}":
                courier.tell(own_message(key, lead, text, self._config))

    def close(self, seconds: float | None = None) -> None:
        """Deliver what the destinations will take, within `seconds`, and say what is left.

        With None, a run that keeps no vigil goes on for as long as they keep answering.
        """
        if self._closing.is_set():
            return
        self._closing.set()
        self._thread.join()
        started = time.monotonic()
        if seconds is None and self._probe:  # someone has asked a watch to stop, and is waiting
            seconds = GRACE_SECONDS
        couriers = list(self._couriers.values())
        try:
            with suppress(StorageError):
                self._count_losses()
            for courier in couriers:
                courier.finish()
            patience = GRACE_SECONDS + self._config.alerts.webhook_seconds
            for courier in couriers:
                while courier.thread.is_alive() and time.monotonic() < (
                    max(started, courier.answered_at) + patience
                    if seconds is None
                    else started + seconds
                ):
                    courier.thread.join(0.05)
        finally:
            for courier in couriers:
                courier.stop()
            with suppress(StorageError):
                self._say_what_is_left()
            self._shards.clear()

    def _wake(self) -> None:
        for courier in list(self._couriers.values()):
            courier.wake()

    def _take_up(self, config: GolemConfig, targets: dict[str, Target]) -> None:
        with self._lock:
            self._count_losses()
            self._config = config
            for name in self._couriers.keys() - targets.keys():
                self._couriers.pop(name).stop()
            for name, target in targets.items():
                if name in self._couriers:
                    self._couriers[name].retarget(target)
                else:
                    self._couriers[name] = Courier(name, target, self._shards, self._on_delivered)
            for shard, outboxes in self._shards.items():
                self._subscribe(outboxes)
                self._losses[shard] = _losses(outboxes)
        self._wake()

    def _subscribe(self, outboxes: Outboxes) -> None:
        couriers = self._couriers.items()
        outboxes.subscribe({name: courier.target.subscription for name, courier in couriers})

    def _tend(self) -> None:
        said = None
        while not self._closing.wait(_TICK_SECONDS):
            try:
                self.settings.poll()
                self._review()
                self._count_losses()
            except Exception as error:  # the watch must outlive a full disk
                problem = str(error) if isinstance(error, StorageError) else type(error).__name__
                if problem != said:
                    _log.warning("could not look after delivery: %s", problem)
                said = problem

    def _review(self) -> None:
        if self._probe is None:
            return
        troubles = [*self._probe(self._config.alerts), *self._failing()]
        for trouble, is_over in self._vigil.review(troubles, time.monotonic()):
            text = trouble.recovery if is_over else trouble.text
            _log.warning("%s", text)
            self.tell(trouble.key, "recovered" if is_over else trouble.severity, text)

    def _failing(self) -> Iterator[Trouble]:
        for name, courier in self._couriers.items():
            if problem := courier.problem:
                yield Trouble(
                    f"destination:{name}",
                    "warning",
                    f"The destination {name} did not take its last message ({problem}).",
                    f"The destination {name} is no longer failing.",
                    self._config.alerts.stall_seconds,
                )

    def _beat(self) -> None:
        pinged_at, said = -math.inf, None
        while not self._closing.wait(_TICK_SECONDS):
            config = self._config.alerts
            is_due = time.monotonic() - pinged_at >= config.heartbeat_seconds
            if config.heartbeat_url and is_due and not self._vigil.told:
                pinged_at = time.monotonic()
                failure = ping(config.heartbeat_url, config)
                if failure and failure != said:
                    _log.warning("the heartbeat's URL took no ping (%s)", failure.problem)
                said = failure

    def _count_losses(self) -> None:
        """Say what has left a queue undelivered since the last look."""
        with self._lock:
            for shard, outboxes in self._shards.items() if self._couriers else ():
                before, self._losses[shard] = self._losses[shard], _losses(outboxes)
                for name, (dropped, too_old) in self._losses[shard].items():
                    dropped_before, too_old_before = before.get(name, (0, 0))
                    self._too_old[name] += too_old - too_old_before
                    self._dropped[name] += dropped - dropped_before
            self._tell_of_drops()

    def _tell_of_drops(self) -> None:
        """Once a minute at most, or a flooded destination would hear of little else."""
        now = time.monotonic()
        for name, count in list(self._dropped.items()):
            told, told_at = self._drops_told.get(name, (0, -math.inf))
            if count == told or (now - told_at < _DROPS_SECONDS and not self._closing.is_set()):
                continue
            self._drops_told[name] = count, now
            text = (
                f"Alerts dropped from the full queue of {name}: {count:,}. "
                "The alerts view still has them."
            )
            _log.warning("%s", text)
            if (courier := self._couriers.get(name)) and courier.target.send_message:
                courier.tell(own_message(f"dropped:{name}", "warning", text, self._config))

    def _say_what_is_left(self) -> None:
        accounts = [outboxes.destinations() for outboxes in list(self._shards.values())]
        for name in sorted({name for each in accounts for name in each}):
            if waiting := sum(each[name].waiting for each in accounts if name in each):
                fate = (
                    "the next run sends them to" if name in self._couriers else "no setting names"
                )
                _log.warning("alerts not yet delivered: %d; %s %s", waiting, fate, name)
            failed = sum(each[name].failed for each in accounts if name in each)
            if failed and name in self._couriers:
                _log.warning("alerts that %s refused: %d; a new URL is sent them", name, failed)
            if too_old := self._too_old[name]:
                _log.warning("alerts not sent to %s, as older than its max_age: %d", name, too_old)


def _losses(outboxes: Outboxes) -> dict[str, tuple[int, int]]:
    return {name: (each.dropped, each.too_old) for name, each in outboxes.destinations().items()}
