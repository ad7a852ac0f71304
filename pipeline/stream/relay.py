"""Carries alerts from the shards' outboxes to the alerts topic and the webhook.

An alert leaves its outbox only when both have it. Neither waits for the other, and scoring
waits for neither.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from pipeline.runtime.notify.webhook import PAGE, Numbered, Webhook, alert_json
from pipeline.stream.metrics import Metrics
from pipeline.stream.outlet import Outgoing, Outlet
from pipeline.stream.shards import Shards

_POLL_SECONDS = 0.25

# Gives the number of the last alert that was taken.
Deliver = Callable[[Numbered], Awaitable[int | None]]


class Relay:
    def __init__(
        self, shards: Shards, outlet: Outlet, topic: str, webhook: Webhook | None, metrics: Metrics
    ) -> None:
        self._shards = shards
        self._outlet = outlet
        self._topic = topic
        self._metrics = metrics
        self._routes: dict[str, Deliver] = {"topic": self._publish}
        if webhook:
            self._routes["webhook"] = lambda alerts: asyncio.to_thread(webhook.deliver, alerts)
        self._delivered: dict[tuple[str, int], int] = {}  # by route and shard
        self._wanted = {route: asyncio.Event() for route in self._routes}
        self._turns = {route: asyncio.Lock() for route in self._routes}

    def wake(self) -> None:
        for wanted in self._wanted.values():
            wanted.set()

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        return [self._run(route) for route in self._routes]

    async def flush(self) -> None:
        """Deliver what waits, as far as the webhook takes it."""
        await asyncio.gather(*map(self._drain, self._routes))

    async def _run(self, route: str) -> None:
        wanted = self._wanted[route]
        while True:
            timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, wanted.set)
            await wanted.wait()
            timer.cancel()
            wanted.clear()
            await self._drain(route)

    async def _drain(self, route: str) -> None:
        async with self._turns[route]:
            for shard in list(self._shards.first_offsets):
                while await self._deliver_page(route, shard):
                    pass

    async def _deliver_page(self, route: str, shard: int) -> bool:
        after = self._delivered.get((route, shard), 0)
        alerts = await self._shards.outbox(shard, after=after, limit=PAGE)
        last = await self._routes[route](alerts) if alerts else None
        if last is None:
            return False
        self._metrics.alerts.labels(route).inc(sum(number <= last for number, _ in alerts))
        self._delivered[route, shard] = last
        if everywhere := min(self._delivered.get((other, shard), 0) for other in self._routes):
            await self._shards.acknowledge(shard, everywhere)
        return True

    async def _publish(self, alerts: Numbered) -> int:
        await self._outlet.send(
            [Outgoing(self._topic, alert_json(alert), alert.id.encode()) for _, alert in alerts]
        )
        return alerts[-1][0]
