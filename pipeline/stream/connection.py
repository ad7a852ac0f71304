"""How Kafka clients reach the broker, and what their failures tell the operator."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka.errors import KafkaError, KafkaTimeoutError

from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.errors import ConfigError, UnavailableError

_REFUSALS = ("Authentication", "Authorization", "TooLarge", "InvalidTopic", "Unsupported")


def broker_list(config: KafkaConfig) -> list[str]:
    return [broker.strip() for broker in config.brokers.split(",")]


def tls_context(config: KafkaConfig) -> ssl.SSLContext | None:
    if not config.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise ConfigError(f"kafka.ca_file: cannot use {config.ca_file}: {error}") from error
    if config.cert_file:
        # Without a password, OpenSSL would stop to ask for one on the terminal.
        password = config.key_password.reveal() if config.key_password else ""
        try:
            context.load_cert_chain(config.cert_file, config.key_file, password)
        except OSError as error:
            raise ConfigError(
                f"kafka.cert_file: cannot use {config.cert_file} with its key: {error}; "
                "check key_file and GOLEM_KAFKA_KEY_PASSWORD"
            ) from error
    return context


def password_of(config: KafkaConfig) -> str | None:
    """Give the password, and keep it from the clients' debug logs, which show every byte sent."""
    if not config.password:
        return None
    for library in map(logging.getLogger, ("kafka", "aiokafka")):
        library.setLevel(max(library.getEffectiveLevel(), logging.INFO))
    return config.password.reveal()


def client_options(config: KafkaConfig) -> dict[str, Any]:
    """Give the options that all of kafka-python's clients share."""
    transport = "SSL" if config.tls else "PLAINTEXT"
    return {
        "bootstrap_servers": broker_list(config),
        "bootstrap_timeout_ms": int(config.connect_seconds * 1000),
        "client_id": config.prefix,
        "reconnect_backoff_max_ms": 2000,
        "security_protocol": f"SASL_{transport}" if config.sasl_mechanism else transport,
        "ssl_context": tls_context(config),
        "sasl_mechanism": config.sasl_mechanism,
        "sasl_plain_username": config.username,
        "sasl_plain_password": password_of(config),
    }


@contextmanager
def broker_errors(config: KafkaConfig, doing: str) -> Iterator[None]:
    """Turn a client's failure into one line that says what was being done, and where."""
    try:
        yield
    except KafkaError as error:
        raise UnavailableError(f"cannot {doing} Kafka at {config.brokers}: {error}") from error


@contextmanager
def connection_errors(config: KafkaConfig) -> Iterator[None]:
    """Say why a new client found no broker. kafka-python raises a timeout, and logs the cause."""
    causes: list[Exception] = []

    def note(record: logging.LogRecord) -> bool:
        causes.extend(part for part in record.args or () if isinstance(part, Exception))
        return record.levelno >= shown

    connections = logging.getLogger("kafka.net.manager")
    level, shown = connections.level, connections.getEffectiveLevel()
    connections.setLevel(min(shown, logging.WARNING))
    connections.addFilter(note)
    try:
        yield
    except KafkaError as error:
        cause = next((told for told in causes if not isinstance(told, KafkaTimeoutError)), error)
        # A broker hangs up on a wrong login or protocol, often before it has said why.
        hung_up = is_refusal(cause) or "disconnected" in str(cause)
        hint = "; check kafka.tls, the login and the password" if hung_up else ""
        raise UnavailableError(f"cannot reach Kafka at {config.brokers}: {cause}{hint}") from error
    finally:
        connections.removeFilter(note)
        connections.setLevel(level)


def is_refusal(error: BaseException) -> bool:
    """Say whether trying again is of no use. Both client libraries name their errors alike."""
    return any(word in type(error).__name__ for word in _REFUSALS)
