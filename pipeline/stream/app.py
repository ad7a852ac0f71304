"""The Faust application: `golem worker`, or `faust -A pipeline.stream.app worker`.

    events ─▶ partition (stateless) ─▶ shards ─▶ triage (one shard a partition) ─▶ alerts

The agents use `noack_take`, the one way of reading that loses nothing when a handler fails.
Faust acknowledges nothing; the worker's own offsets say what is done.
"""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, cast

import faust
import mode

from pipeline.core.config import GolemConfig, load_config
from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.errors import ConfigError, GolemError, UnavailableError
from pipeline.core.taint import terminal_safe
from pipeline.interfaces.tools.toolbox import Toolbox
from pipeline.stream import shard_messages
from pipeline.stream.adapter import AdaptedApp, Consumer, NoTables
from pipeline.stream.connection import broker_list, password_of, tls_context
from pipeline.stream.message import KafkaMessage
from pipeline.stream.worker import Worker
from storage import StorageError

# The consumer bounds what waits, by bytes. These counts only have to stay out of its way.
_QUEUE_MESSAGES = 1_000_000
_TAKE_MESSAGES = 10_000
_TAKE_SECONDS = 0.02


class GolemApp(AdaptedApp):
    def __init__(self, config: GolemConfig, *, until_idle: float | None = None) -> None:
        super().__init__(config.kafka.prefix, **_settings(config))
        self.worker: Worker | None = None
        self._golem_config = config
        self._until_idle = until_idle
        for name, agent in (("events", self._partition), ("shards", self._triage)):
            topic = self.topic(f"{config.kafka.prefix}.{name}", acks=False)
            self.agent(topic, name=name, supervisor_strategy=mode.CrashingSupervisor)(agent)

    async def _partition(self, stream: Any) -> None:
        async for events in stream.noack_take(_TAKE_MESSAGES, within=_TAKE_SECONDS):
            await cast(Worker, self.worker).partition_events(_messages(events))

    async def _triage(self, stream: Any) -> None:
        async for events in stream.noack_take(_TAKE_MESSAGES, within=_TAKE_SECONDS):
            await cast(Worker, self.worker).store_shard_messages(_messages(events))

    async def on_first_start(self) -> None:
        """Faust's own would make folders for tables, of which there are none."""
        consumer = cast(Consumer, self.consumer)
        config = self._golem_config
        try:
            self.worker = Worker(config, consumer, self.producer, Toolbox, self._until_idle)
        except (GolemError, StorageError) as error:
            if not self.in_worker:
                raise
            # Faust's own command prints a traceback for whatever is raised. Nothing is open yet.
            print(_one_line(error), file=sys.stderr, flush=True)
            os._exit(1)
        self.worker.start()
        gc.freeze()  # or every full collection would walk all of Faust and numba again
        if self.in_worker:
            self.add_future(self._crash_on_failure(self.worker))

    async def _crash_on_failure(self, worker: Worker) -> None:
        await worker.over.wait()
        if worker.failure:
            await self.crash(worker.failure)

    async def on_stop(self) -> None:
        if self.worker:
            await self.worker.stop()
        await super().on_stop()

    async def on_shutdown(self) -> None:
        if self.worker:
            self.worker.close()


def _one_line(error: Exception) -> str:
    return f"Error: {terminal_safe(str(error))}"


def _messages(events: Sequence[Any]) -> list[KafkaMessage]:
    raw = (event.message for event in events)
    return [
        KafkaMessage(
            m.topic, m.partition, m.offset, m.value, dict(m.headers or ()), int(m.timestamp * 1000)
        )
        for m in raw
    ]


def _settings(config: GolemConfig) -> dict[str, Any]:
    kafka = config.kafka
    return {
        "broker": [f"kafka://{broker}" for broker in broker_list(kafka)],
        "broker_client_id": kafka.prefix,
        "broker_credentials": _credentials(kafka),
        "broker_session_timeout": kafka.session_seconds,
        "broker_heartbeat_interval": min(1.0, kafka.session_seconds / 3),
        "broker_request_timeout": max(40.0, 2 * kafka.session_seconds),
        "broker_rebalance_timeout": max(30.0, kafka.session_seconds),
        # Past this, Faust leaves the group for good and lives on. The watchdog comes first.
        "broker_max_poll_interval": 2 * kafka.patience_seconds + 60,
        "consumer_max_fetch_size": 4 << 20,
        "producer_max_request_size": shard_messages.MAX_MESSAGE_BYTES,
        "producer_request_timeout": 30.0,
        "TableManager": NoTables,
        "datadir": Path(config.store.data_dir),
        "key_serializer": "raw",
        "value_serializer": "raw",
        "stream_buffer_maxsize": _QUEUE_MESSAGES,
        "stream_recovery_delay": 0.0,
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "web_enabled": False,
        "worker_redirect_stdouts": False,
    }


def _credentials(config: KafkaConfig) -> faust.SASLCredentials | faust.SSLCredentials | None:
    context = tls_context(config)
    if config.sasl_mechanism:
        return faust.SASLCredentials(
            username=config.username,
            password=password_of(config),
            mechanism=config.sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None


def run_worker(config: GolemConfig, *, until_idle: float | None = None) -> None:
    """Work until SIGTERM, SIGINT or `until_idle` seconds with nothing to do."""
    worker = asyncio.run(_run(config, until_idle))
    # Only now, because the loop's end waits for threads that may be talking to a dead peer.
    worker.watchdog.dismiss()
    if worker.failure:
        raise worker.failure


async def _run(config: GolemConfig, until_idle: float | None) -> Worker:
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)
    app = GolemApp(config, until_idle=until_idle)
    running = asyncio.create_task(_serve(app))
    while app.worker is None and not running.done():
        await asyncio.sleep(0)
    if app.worker is None:
        await running  # raises what kept the worker from being made
    worker = cast(Worker, app.worker)
    ends = [running, *(asyncio.create_task(e.wait()) for e in (told_to_stop, worker.over))]
    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    if running.done():
        cause = running.exception() or app.crash_reason
        worker.fail(UnavailableError(f"the connection to Kafka failed: {cause!r}"))
    await app.stop()
    return worker


async def _serve(app: GolemApp) -> None:
    await app.start()
    await app.wait_until_stopped()


@cache
def __getattr__(name: str) -> GolemApp:
    # Made on first use, so that importing this module reads no settings.
    if name == "app":
        try:
            return GolemApp(load_config())
        except ConfigError as error:
            raise SystemExit(_one_line(error)) from None
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
