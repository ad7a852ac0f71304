"""Takes up edits of the settings file while Golem runs."""

import logging
from collections.abc import Callable

from pipeline.core.config.loader import load_config
from pipeline.core.config.root import GolemConfig
from pipeline.core.config.source import stamp_of
from pipeline.core.errors import GolemError

_log = logging.getLogger(__name__)

# Checks new settings, raising a `GolemError` if they are bad, and gives what puts them in force.
Prepare = Callable[[GolemConfig], Callable[[], None]]


class SettingsWatcher:
    """An edit takes effect for all listeners or for none. They run on the thread that polls."""

    def __init__(self, config: GolemConfig) -> None:
        self._source = config.source
        self._read = self._seen = config.source.stamp
        self._listeners: list[Prepare] = []

    def listen(self, prepare: Prepare) -> None:
        self._listeners.append(prepare)

    def poll(self) -> None:
        """Read the file if it has changed and then rested for one poll, so is not half saved."""
        if (path := self._source.path) is None:
            return
        before, self._seen = self._seen, stamp_of(path)
        if self._seen != before or self._seen == self._read:
            return
        self._read = self._seen
        try:
            config = load_config(path, flags=self._source.flags)
            changes = [prepare(config) for prepare in self._listeners]
        except GolemError as error:
            _log.warning("%s. The earlier settings stay in force", str(error).rstrip("."))
            return
        for change in changes:
            change()
        _log.info("took up the edit of %s", path)
