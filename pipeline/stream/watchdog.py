"""Ends a process that has stopped making progress, so that its supervisor can start another."""

import logging
import os
import threading

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.1


class Watchdog:
    """Counts its own steps, not the clock: time spent suspended is no fault of the worker."""

    def __init__(self, patience_seconds: float) -> None:
        self.stalled_seconds = 0.0
        self.obstacle = ""  # the likeliest cause of a stall
        self._patience_seconds = patience_seconds
        self._deadline: tuple[float, str | None] | None = None
        self._dismissed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def dismiss(self) -> None:
        self._dismissed.set()

    def note_progress(self) -> None:
        if self._deadline is None:
            self.stalled_seconds = 0.0

    def end_within(self, seconds: float, *, failure: str | None) -> None:
        """From now on, only the time that is left counts. With no `failure`, the status is 0."""
        self.stalled_seconds = 0.0
        self._deadline = seconds, failure

    def _watch(self) -> None:
        while not self._dismissed.wait(_STEP_SECONDS):
            self.stalled_seconds += _STEP_SECONDS
            seconds, failure = self._deadline or (self._patience_seconds, self._stall())
            if self.stalled_seconds >= seconds:
                if failure:
                    log.error("%s. Ending; every commit stands", failure)
                os._exit(1 if failure else 0)

    def _stall(self) -> str:
        cause = f" ({self.obstacle})" if self.obstacle else ""
        return f"no progress for {self._patience_seconds:g} s{cause}"
