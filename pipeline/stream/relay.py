"""Carries alerts from the shards' outboxes to the alerts topic and the webhook.

An alert leaves its outbox only when both have it. Neither waits for the other, and scoring
waits for neither.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from pipeline.runtime.notify.webhook import PAGE, Numbered, Webhook, alert_json
from pipeline.stream.metrics import Metrics
from pipeline.stream.publisher import Outgoing, Publisher
from pipeline.stream.shards import Shards

_POLL_SECONDS = 0.25

# Gives the number of the last alert that was taken.
Deliver = Callable[[Numbered], Awaitable[int | None]]


class Relay:
    def __init__(
        self,
        shards: Shards,
        publisher: Publisher,
        topic: str,
        webhook: Webhook | None,
        metrics: Metrics,
    ) -> None:
        self._shards = shards
        self._publisher = publisher
        self._topic = topic
        self._metrics = metrics
        self._targets: dict[str, Deliver] = {"topic": self._publish}
        if webhook:
            self._targets["webhook"] = lambda alerts: asyncio.to_thread(webhook.deliver, alerts)
        self._delivered: dict[tuple[str, int], int] = {}  # by target and shard
        self._wanted = {target: asyncio.Event() for target in self._targets}
        self._turns = {target: asyncio.Lock() for target in self._targets}

    def wake(self) -> None:
        for wanted in self._wanted.values():
            wanted.set()

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        return [self._run(target) for target in self._targets]

    async def flush(self) -> None:
        """Deliver what waits, as far as the webhook takes it."""
        await asyncio.gather(*map(self._drain, self._targets))

    async def _run(self, target: str) -> None:
        wanted = self._wanted[target]
        while True:
            timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, wanted.set)
            await wanted.wait()
            timer.cancel()
            wanted.clear()
            await self._drain(target)

    async def _drain(self, target: str) -> None:
        async with self._turns[target]:
            for shard in list(self._shards.first_offsets):
                while await self._deliver_page(target, shard):
                    pass

    async def _deliver_page(self, target: str, shard: int) -> bool:
        after = self._delivered.get((target, shard), 0)
        alerts = await self._shards.outbox(shard, after=after, limit=PAGE)
        last = await self._targets[target](alerts) if alerts else None
        if last is None:
            return False
        self._metrics.alerts.labels(target).inc(sum(number <= last for number, _ in alerts))
        self._delivered[target, shard] = last
        if everywhere := min(self._delivered.get((other, shard), 0) for other in self._targets):
            await self._shards.acknowledge(shard, everywhere)
        return True

    async def _publish(self, alerts: Numbered) -> int:
        await self._publisher.send(
            [Outgoing(self._topic, alert_json(alert), alert.id.encode()) for _, alert in alerts]
        )
        return alerts[-1][0]
