"""Posts alerts to a webhook, in order and at least once. Needs no Kafka client."""

import logging
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from http.client import HTTPException
from typing import Protocol

import msgspec

from pipeline.core.config.alerts import AlertsConfig
from pipeline.core.retry import RetryPolicy
from storage.types.values import Alert

log = logging.getLogger(__name__)

PAGE = 100
_RETRY = RetryPolicy(first_seconds=0.5, longest_seconds=60)

Numbered = Sequence[tuple[int, Alert]]


class Outbox(Protocol):
    def outbox(self, *, limit: int) -> Numbered: ...
    def acknowledge(self, number: int) -> None: ...


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A followed redirect would turn the POST into a GET, and hand the token to another host."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


def alert_json(alert: Alert) -> bytes:
    """Spell an alert for the alerts topic and the webhook."""
    return msgspec.json.encode(alert)


class Webhook:
    """Never raises: after a failure it warns, and takes nothing until a growing pause is over."""

    def __init__(self, config: AlertsConfig, url: str) -> None:
        self._url = url
        self._seconds = config.webhook_seconds
        self._headers = {"Content-Type": "application/json", "User-Agent": "golem"}
        if config.webhook_token:
            self._headers["Authorization"] = f"Bearer {config.webhook_token.reveal()}"
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._failures, self._next_try = 0, 0.0

    @classmethod
    def of(cls, config: AlertsConfig) -> "Webhook | None":
        return cls(config, config.webhook_url.reveal()) if config.webhook_url else None

    def drain(self, shard: Outbox) -> None:
        """Deliver what waits in a shard's outbox, for a writer that has no alerts topic."""
        while (number := self.deliver(shard.outbox(limit=PAGE))) is not None:
            shard.acknowledge(number)

    def deliver(self, alerts: Numbered) -> int | None:
        """Post alerts until one fails. Give the number of the last that was taken."""
        taken = None
        for number, alert in alerts if time.monotonic() >= self._next_try else ():
            if problem := self._post(alert):
                self._back_off(problem)
                break
            taken, self._failures = number, 0
        return taken

    def _post(self, alert: Alert) -> str | None:
        headers = {**self._headers, "Idempotency-Key": f"{alert.id}/{alert.revision}"}
        request = urllib.request.Request(self._url, alert_json(alert), headers)
        try:
            self._opener.open(request, timeout=self._seconds).close()
        except urllib.error.HTTPError as error:
            error.close()
            return f"it answered {error.code}"
        except (OSError, HTTPException, ValueError) as error:
            # Only the system's own words: other messages may quote the URL, which holds a key.
            cause = getattr(error, "reason", error)
            return getattr(cause, "strerror", None) or type(cause).__name__
        return None

    def _back_off(self, problem: str) -> None:
        self._failures += 1
        self._next_try = time.monotonic() + _RETRY.pause(self._failures)
        log.warning("the webhook took no alert (%s); alerts are kept for the next try", problem)
