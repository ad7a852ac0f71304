"""The destinations that the settings name, each with what it wants and a way to send to it."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.core.config import GolemConfig
from pipeline.core.config.notify import url_variable
from pipeline.core.durations import seconds_of
from pipeline.core.errors import ConfigError, UsageError
from pipeline.core.taint import Secret, redact_urls
from pipeline.evm.chains import Chains
from pipeline.runtime.notify.message import Message, message_of
from pipeline.runtime.notify.outcome import Failure
from pipeline.runtime.notify.webhook import post_alert
from storage import Alert
from storage.types.destinations import Subscription

WEBHOOK, TOPIC, HEARTBEAT = "webhook", "topic", "heartbeat"


@dataclass(frozen=True)
class Target:
    subscription: Subscription
    send_alert: Callable[[Alert], Failure | None]
    send_message: Callable[[Message], Failure | None] | None = None  # the raw webhook takes none
    hears_health: bool = False


def target_names(config: GolemConfig) -> list[str]:
    return [*config.notify, *([WEBHOOK] if config.alerts.webhook_url else [])]


def targets_of(config: GolemConfig) -> dict[str, Target]:
    """Check every destination, and send nothing."""
    return {name: target_of(name, config) for name in target_names(config)}


def target_of(name: str, config: GolemConfig) -> Target:
    if name in config.notify or not (url := config.alerts.webhook_url):
        return _people(name, config)
    stamp = _stamp(url, config.alerts.webhook_token)
    return Target(
        Subscription(everything=True, stamp=stamp),
        lambda alert: post_alert(url, alert, config.alerts),
    )


def _people(name: str, config: GolemConfig) -> Target:
    # Apprise takes a fifth of a second to import, which a writer with no destination is spared.
    from pipeline.runtime.notify.service import Service

    section, place = config.notify[name], f"[notify.{redact_urls(name)}]"
    if name in (WEBHOOK, TOPIC, HEARTBEAT):
        raise ConfigError(f"{place}: Golem has its own {name}; choose another name")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ConfigError(f"{place}: a name has up to 64 letters, digits, hyphens and underscores")
    try:
        max_age = None if section.max_age == "any" else seconds_of(redact_urls(section.max_age))
    except UsageError as error:
        raise ConfigError(f'notify.{name}.max_age: {error}, or as "any"') from None
    if not section.url:
        raise ConfigError(f"{place} has no url; write one there, or set {url_variable(name)}")
    try:
        service = Service(section.url)
    except ValueError:
        raise ConfigError(
            f"{place}: Apprise cannot use its url; it takes such forms as slack://A/B/C, "
            "discord://ID/TOKEN, tgram://TOKEN/CHAT and json://HOST/PATH"
        ) from None
    chains = Chains(config.names.chains)
    return Target(
        Subscription(
            triage=None if section.triage == "off" else section.triage,
            drift=None if section.drift == "off" else section.drift,
            max_age_seconds=max_age,
            stamp=_stamp(section.url),
        ),
        lambda alert: service.send(message_of(alert, chains[alert.chain_id], config)),
        service.send,
        section.health,
    )


def _stamp(*secrets: Secret | None) -> int:
    """Give 16 bits: enough to notice an edit, and too few to confirm a guess at a password."""
    return zlib.crc32(" ".join(each.reveal() for each in secrets if each).encode()) & 0xFFFF
