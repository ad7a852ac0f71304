"""Sends messages through Apprise, and finds out what the service answered.

Apprise says only whether a message went. To tell a refusal from a throttle, its plugins are given
a stand-in for the `requests` module that notes each reply. The rest of the process is untouched.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import requests
from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction

from pipeline.core.taint import Secret
from pipeline.runtime.notify.message import Message
from pipeline.runtime.notify.outcome import Failure, of_body, of_error, of_status

_TYPES = {"info": NotifyType.INFO, "warning": NotifyType.WARNING, "critical": NotifyType.FAILURE}
_SHORTEST_LIMIT, _LONGEST_LIMIT = 1024, 2000  # PagerDuty's and Discord's, title included
_failures: ContextVar[list[Failure] | None] = ContextVar("failures", default=None)


class _NotingRequests:
    def __getattr__(self, name: str) -> Any:
        found = getattr(requests, name)
        is_call = name in ("request", "get", "post", "put", "patch", "delete")
        return partial(self._call, found) if is_call else found

    @staticmethod
    def _call(send: Any, *arguments: Any, **options: Any) -> Any:
        if (failures := _failures.get()) is None:
            return send(*arguments, **options)
        try:
            reply = send(*arguments, **options)
        except requests.RequestException as error:
            failures.append(of_error(error))
            raise
        if reply.status_code >= 300:
            failures.append(of_status(reply.status_code, reply.headers.get("Retry-After")))
        elif failure := of_body(reply.content):
            failures.append(failure)
        return reply


# These write URLs into their records.
for _logger in ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager"):
    logging.getLogger(_logger).addFilter(lambda _: _failures.get() is None)


@contextmanager
def _noting() -> Iterator[list[Failure]]:
    failures: list[Failure] = []
    token = _failures.set(failures)
    try:
        yield failures
    finally:
        _failures.reset(token)


class Service:
    """One Apprise URL, for one thread. Raises `ValueError` if Apprise cannot use it."""

    def __init__(self, url: Secret) -> None:
        # A followed redirect turns the POST into a GET, whose success would pass for delivery.
        asset = AppriseAsset(http_redirects=False, image_url_mask="", image_url_logo="")
        with _noting():
            plugin = Apprise.instantiate(url.reveal().strip(), asset=asset)
        if plugin is None:
            raise ValueError("not an Apprise URL")
        self._plugin = plugin
        self._pager = plugin if isinstance(plugin, NotifyPagerDuty) else None
        self._names_incidents = bool(self._pager and not self._pager.dedup)
        for kind in type(plugin).__mro__:
            names = vars(sys.modules[kind.__module__])
            if names.get("requests") is requests:
                names["requests"] = _NotingRequests()

    def send(self, message: Message) -> Failure | None:
        limit = min(max(self._plugin.body_maxlen, _SHORTEST_LIMIT), _LONGEST_LIMIT)
        title, body = message.title, message.body(limit - len(message.title) - 2)
        if self._pager:  # it shows no title
            title, body = "", f"{title}\n{body}"
        if self._pager and self._names_incidents:
            self._pager.dedup = message.key
            self._pager.action = PagerDutyAction.MAP  # success resolves the incident
        kind = NotifyType.SUCCESS if message.is_over else _TYPES[message.severity]
        with _noting() as failures:
            try:
                if self._plugin.notify(
                    body=body, title=title, notify_type=kind, body_format=NotifyFormat.TEXT
                ):
                    return None
            except Exception as error:
                failures.append(Failure(type(error).__name__))
        # With several targets in one URL, one that may yet take it is worth another try.
        return max(
            failures,
            key=lambda failure: (not failure.is_permanent, failure.wait_seconds),
            default=Failure("the service did not take it"),
        )
