"""The public producer."""

import reprlib
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from pipeline.core.config import GolemConfig, load_config
from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.errors import ConfigError, InputError, UsageError
from pipeline.sources.limits import TOO_DEEP
from pipeline.stream.line_sender import LineSender


class Producer:
    """Sends records to the workers, in order for each chain.

    Records are safe once `flush` or `close` returns, or a `with` block ends. Every setting but
    `brokers` comes from `config`, by default `golem.toml` and the environment.
    """

    def __init__(self, brokers: str | None = None, *, config: GolemConfig | None = None) -> None:
        self._sender = LineSender(_with_brokers((config or load_config()).kafka, brokers))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self._sender.__exit__(kind)

    def send(self, *records: Mapping[str, Any]) -> None:
        """Queue records; those of one call share messages. Workers check what they hold.

        A record that is too large is named in an `InputError`, and the others are sent.
        """
        lines = [(_chain_of(record), _encode(record)) for record in records]
        if refused := self._sender.send_lines(lines):
            raise InputError("; ".join(f"records[{at}]: {why}" for at, why in refused.items()))

    def flush(self) -> None:
        """Wait until the broker has confirmed all that was sent."""
        self._sender.flush()

    def close(self) -> None:
        """Flush and disconnect."""
        self._sender.close()


def _with_brokers(config: KafkaConfig, brokers: str | None) -> KafkaConfig:
    try:
        return config if brokers is None else msgspec.structs.replace(config, brokers=brokers)
    except (ValueError, AttributeError) as error:
        raise ConfigError("brokers must be HOST:PORT, or several with commas between") from error


def _chain_of(record: Mapping[str, Any]) -> int:
    chain_id = record.get("chain_id") if isinstance(record, Mapping) else None
    if not isinstance(chain_id, int) or isinstance(chain_id, bool):
        raise UsageError(
            f"a record is a mapping with an integer chain_id, got {reprlib.repr(record):.80}"
        )
    return chain_id


def _encode(record: Mapping[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(dict(record))
    except RecursionError:
        raise UsageError(f"a record cannot be written as JSON: {TOO_DEEP}") from None
    except (TypeError, ValueError) as error:
        raise UsageError(f"a record cannot be written as JSON: {error}") from error
