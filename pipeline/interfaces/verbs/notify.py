"""Trying the destinations."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from pipeline.core.config import GolemConfig
from pipeline.core.errors import ConfigError, NotFoundError
from pipeline.core.taint import redact_urls
from pipeline.interfaces.verbs.access import Access
from storage import Alert

_TEXT = "This is a test. Golem's messages reach this destination."


class NotifyResult(msgspec.Struct, frozen=True):
    name: str
    ok: bool
    problem: str | None = None


def notify_test(access: Access, name: str | None = None) -> list[NotifyResult]:
    """Send a test message to one destination, or to each. It is tried once and is not stored."""
    from pipeline.runtime.notify.targets import target_names

    names = target_names(access.config)
    if not names:
        raise ConfigError("there is no destination: add [notify.NAME] with a url to the settings")
    if name is not None and name not in names:
        raise NotFoundError(
            f"no destination is called {redact_urls(name)!r}; there are {', '.join(names)}"
        )
    with ThreadPoolExecutor(len(names)) as threads:
        return list(threads.map(partial(_try, access.config), [name] if name else names))


def _try(config: GolemConfig, name: str) -> NotifyResult:
    from pipeline.runtime.notify.message import own_message
    from pipeline.runtime.notify.targets import target_of

    try:
        target = target_of(name, config)
    except ConfigError as error:
        return NotifyResult(name, False, str(error))
    key = f"test:{uuid.uuid4().hex}"  # or a receiver would drop the second test as a repeat
    if target.send_message:
        failure = target.send_message(own_message(key, "test", _TEXT, config))
    else:
        alert = Alert(chain_id=0, kind="test", id=key, reasons=(_TEXT,), summary=_TEXT)
        failure = target.send_alert(alert)
    return NotifyResult(name, failure is None, failure.problem if failure else None)
