"""Plain HTTP: the raw webhook's POST and the heartbeat's GET."""

import urllib.error
import urllib.request
from functools import cache
from http.client import HTTPException

import msgspec

from pipeline.core.config.alerts import AlertsConfig
from pipeline.core.taint import Secret
from pipeline.runtime.notify.outcome import Failure, of_error, of_status
from storage.types.values import Alert


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A followed redirect would turn the POST into a GET, and hand the token to another host."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


def alert_json(alert: Alert) -> bytes:
    """Spell an alert for the alerts topic and the webhook."""
    return msgspec.json.encode(alert)


def post_alert(url: Secret, alert: Alert, config: AlertsConfig) -> Failure | None:
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": f"{alert.id}/{alert.revision}",
    }
    if config.webhook_token:
        headers["Authorization"] = f"Bearer {config.webhook_token.reveal()}"
    return _call(url, alert_json(alert), headers, config.webhook_seconds)


def ping(url: Secret, config: AlertsConfig) -> Failure | None:
    return _call(url, None, {}, config.webhook_seconds)


@cache
def _opener() -> urllib.request.OpenerDirector:
    return urllib.request.build_opener(_NoRedirects)


def _call(
    url: Secret, body: bytes | None, headers: dict[str, str], seconds: float
) -> Failure | None:
    try:
        request = urllib.request.Request(url.reveal(), body, headers | {"User-Agent": "golem"})
        _opener().open(request, timeout=seconds).close()
    except urllib.error.HTTPError as error:
        error.close()
        return of_status(error.code, error.headers.get("Retry-After"))
    except (OSError, HTTPException, ValueError) as error:
        return of_error(error)
    return None
