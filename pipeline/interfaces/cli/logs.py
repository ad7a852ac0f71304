"""Golem's warnings, on stderr."""

import logging
from functools import partial

import click

from pipeline.interfaces.cli.common import say

_LOGGERS = ("pipeline", "storage")


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A command that sets up logging for itself, as a worker does, prints these already.
        if not any(type(h) is logging.StreamHandler for h in logging.getLogger().handlers):
            say(f"{record.levelname.capitalize()}: {record.getMessage()}")


def log_to_stderr(context: click.Context) -> None:
    """Show warnings until the command ends."""
    handler = _Say(logging.WARNING)
    for logger in map(logging.getLogger, _LOGGERS):
        logger.addHandler(handler)
        context.call_on_close(partial(logger.removeHandler, handler))
