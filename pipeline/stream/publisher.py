"""A worker's sends. Each returns only when the broker has confirmed it."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from aiokafka.errors import KafkaError
from faust.exceptions import ProducerSendError
from faust.types.transports import ProducerT

from pipeline.core.errors import UnavailableError
from pipeline.core.retry import RetryPolicy
from pipeline.stream.connection import is_refusal
from pipeline.stream.metrics import Metrics

log = logging.getLogger(__name__)

_RETRY = RetryPolicy(first_seconds=0.2, longest_seconds=5)


@dataclass(frozen=True)
class Outgoing:
    topic: str
    value: bytes
    key: bytes | None = None
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


class Publisher:
    def __init__(self, producer: ProducerT, metrics: Metrics) -> None:
        self._producer = producer
        self._metrics = metrics

    async def send(self, messages: Sequence[Outgoing]) -> None:
        """Send all, and after a failure all again. The watchdog bounds how long that goes on."""
        failures = 0
        while error := await self._try(messages):
            if is_refusal(error):
                raise UnavailableError(f"Kafka refused a message to {messages[0].topic}: {error}")
            log.warning("cannot send to %s (%s); trying again", messages[0].topic, error)
            self._metrics.retries.inc()
            failures += 1
            await asyncio.sleep(_RETRY.pause(failures))

    async def _try(self, messages: Sequence[Outgoing]) -> BaseException | None:
        try:
            deliveries = [
                await self._producer.send(m.topic, m.key, m.value, m.partition, None, m.headers)
                for m in messages
            ]
        except ProducerSendError as error:
            return error.__cause__ or error
        for outcome in await asyncio.gather(*deliveries, return_exceptions=True):
            if isinstance(outcome, KafkaError | TimeoutError):
                return outcome
            if isinstance(outcome, BaseException):
                raise outcome
        return None
