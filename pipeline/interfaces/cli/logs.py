"""Golem's warnings, on stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.interfaces.cli.common import say

_LOGGERS = ("pipeline", "storage")


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A command that sets up logging for itself, as a worker does, prints these already.
        if not any(type(h) is logging.StreamHandler for h in logging.getLogger().handlers):
            say(f"{record.levelname.capitalize()}: {record.getMessage()}")


@contextmanager
def logs_on_stderr() -> Iterator[None]:
    handler = _Say(logging.WARNING)
    for name in _LOGGERS:
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeHandler(handler)
