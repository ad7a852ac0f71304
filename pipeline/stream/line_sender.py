"""Sends records to the events topic, in order for each chain and in bounded memory."""

from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, Self

import msgspec
from kafka import KafkaProducer

from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.errors import UsageError
from pipeline.stream import parts
from pipeline.stream.cluster import Cluster
from pipeline.stream.connection import broker_errors, client_options, connection_errors
from pipeline.stream.values import MAX_MESSAGE_BYTES, MAX_TEXT_BYTES, MAX_VALUE_BYTES, pack_lines

# Workers pay by the message, so small records travel together.
_BUNDLE_BYTES = 2 << 20
_UNCONFIRMED_BYTES = 32 << 20
_UNCONFIRMED_MESSAGES = 1_000


class _Named(msgspec.Struct):
    number: int | str | None = None
    hash: str | None = None


class _Record(msgspec.Struct):
    block: _Named | None = None
    transaction: _Named | None = None


def _name_of(chain_id: int, line: bytes) -> str:
    """Name a record for the reject that it becomes if some of its parts never arrive."""
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        record = msgspec.json.decode(line, type=_Record)
        if record.block:
            return f"block {int(str(record.block.number), 0)} of chain {chain_id}"
        if record.transaction and record.transaction.hash:
            return f"transaction {record.transaction.hash} of chain {chain_id}"
    return f"a record of chain {chain_id}"


class LineSender:
    """What is sent is safe once `flush` or `close` returns. After a failure it sends no more."""

    _marks: tuple[tuple[str, bytes], ...] = ()  # headers of the records that are sent next

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._topic = f"{config.prefix}.events"
        self._unconfirmed: deque[tuple[Any, int]] = deque()
        self._unconfirmed_bytes = 0
        with closing(Cluster(config)) as cluster:
            self._limit = cluster.ensure(
                self._topic, partitions=config.partitions, max_bytes=MAX_MESSAGE_BYTES
            ).max_bytes
        patience_ms = max(2000, int(config.patience_seconds * 1000))
        with connection_errors(config):
            self._client = KafkaProducer(
                **client_options(config),
                allow_auto_create_topics=False,
                max_request_size=self._limit,
                max_block_ms=patience_ms,
                delivery_timeout_ms=patience_ms,
                request_timeout_ms=min(30_000, patience_ms // 2),
            )
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is KeyboardInterrupt:
            self._abandon()
        self.close()

    def flush(self) -> None:
        """Wait until the broker has confirmed all that was sent."""
        while self._unconfirmed:
            self._confirm_oldest()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._abandon()

    def send_lines(self, lines: Iterable[tuple[int, bytes]]) -> dict[int, str]:
        """Queue (chain id, JSON) pairs. Give the position and cause of each that is too large."""
        refused: dict[int, str] = {}
        bundles: dict[int, list[bytes]] = {}
        sizes: dict[int, int] = {}
        for position, (chain_id, line) in enumerate(lines):
            if chain_id in bundles and sizes[chain_id] + len(line) > _BUNDLE_BYTES:
                self._send_bundle(chain_id, bundles.pop(chain_id))
            if len(line) > _BUNDLE_BYTES:
                if cause := self._send_alone(chain_id, line):
                    refused[position] = cause
            elif chain_id in bundles:
                bundles[chain_id].append(line)
                sizes[chain_id] += max(len(line), 100)  # keeps a bundle under the limit on lines
            else:
                bundles[chain_id], sizes[chain_id] = [line], len(line)
        for chain_id, bundle in bundles.items():
            self._send_bundle(chain_id, bundle)
        return refused

    def _send_bundle(self, chain_id: int, lines: list[bytes]) -> None:
        value = pack_lines(lines)
        if len(lines) == 1 or len(value) <= parts.room_in(self._limit):
            self._send_in_parts(chain_id, value, lines[0])
        else:  # so that parts hold one record, and can be named after it
            self._send_bundle(chain_id, lines[: len(lines) // 2])
            self._send_bundle(chain_id, lines[len(lines) // 2 :])

    def _send_in_parts(self, chain_id: int, value: bytes, line: bytes) -> None:
        name = _name_of(chain_id, line) if len(value) > parts.room_in(self._limit) else ""
        for piece, headers in parts.split(value, limit=self._limit, name=name):
            self._send_value(chain_id, piece, [*headers, *self._marks])

    def _send_alone(self, chain_id: int, line: bytes) -> str | None:
        if len(line) > MAX_TEXT_BYTES:
            return f"the record takes {len(line):,} bytes; the limit is {MAX_TEXT_BYTES:,}"
        value = pack_lines([line])
        if len(value) > MAX_VALUE_BYTES:
            limit = f"the limit is {MAX_VALUE_BYTES:,}"
            return f"the record takes {len(value):,} bytes compressed; {limit}"
        self._send_in_parts(chain_id, value, line)
        return None

    def _send_value(
        self, chain_id: int | None, value: bytes, headers: list[tuple[str, bytes]] | None = None
    ) -> None:
        if self._closed:
            raise UsageError("the producer is closed")
        while (
            self._unconfirmed_bytes > _UNCONFIRMED_BYTES
            or len(self._unconfirmed) > _UNCONFIRMED_MESSAGES
            or (self._unconfirmed and self._unconfirmed[0][0].is_done)
        ):
            self._confirm_oldest()
        key = b"reject" if chain_id is None else str(chain_id).encode()
        with broker_errors(self._config, f"send to {self._topic} in"):
            delivery = self._client.send(self._topic, value, key, headers)
        self._unconfirmed.append((delivery, len(value)))
        self._unconfirmed_bytes += len(value)

    def _confirm_oldest(self) -> None:
        delivery, size = self._unconfirmed.popleft()
        self._unconfirmed_bytes -= size
        try:
            with broker_errors(self._config, f"send to {self._topic} in"):
                delivery.get(timeout=self._config.patience_seconds + 5)
        except BaseException:
            # Later records would arrive without the one that failed.
            self._abandon()
            raise

    def _abandon(self) -> None:
        self._unconfirmed.clear()
        if not self._closed:
            self._closed = True
            self._client.close(timeout=0)
