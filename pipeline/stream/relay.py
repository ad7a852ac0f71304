"""Carries alerts from the shards' outboxes to the alerts topic. Scoring does not wait for it."""

import asyncio

from pipeline.runtime.notify.targets import TOPIC
from pipeline.runtime.notify.webhook import alert_json
from pipeline.stream.metrics import Metrics
from pipeline.stream.publisher import Outgoing, Publisher
from pipeline.stream.shards import Shards

_POLL_SECONDS = 0.25
_PAGE = 100


class Relay:
    def __init__(self, shards: Shards, publisher: Publisher, topic: str, metrics: Metrics) -> None:
        self._shards = shards
        self._publisher = publisher
        self._topic = topic
        self._metrics = metrics
        self._wanted = asyncio.Event()

    def wake(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        while True:
            timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._wanted.set)
            await self._wanted.wait()
            timer.cancel()
            self._wanted.clear()
            await self.flush()

    async def flush(self) -> None:
        for shard in list(self._shards.first_offsets):
            while alerts := await self._shards.outbox(shard, limit=_PAGE):
                await self._publisher.send(
                    [Outgoing(self._topic, alert_json(a), a.id.encode()) for _, a in alerts]
                )
                self._metrics.alerts.labels(TOPIC).inc(len(alerts))
                await self._shards.acknowledge(shard, alerts[-1][0])
