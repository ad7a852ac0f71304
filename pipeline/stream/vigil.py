"""What a worker tells people of itself."""

import socket
import time
from collections.abc import Iterator

from pipeline.core.config.alerts import AlertsConfig
from pipeline.runtime.notify.vigil import Trouble
from pipeline.stream.shards import Shards
from pipeline.stream.watchdog import Watchdog


class WorkerProbe:
    """The worker notes here when it last had nothing to read, and when a shard last got blocks."""

    def __init__(self, shards: Shards, watchdog: Watchdog, patience_seconds: float) -> None:
        self.caught_up_at = time.monotonic()
        self.fed_at: dict[int, float] = {}
        self._shards = shards
        self._watchdog = watchdog
        self._patience_seconds = patience_seconds
        self._host = socket.gethostname()

    def __call__(self, config: AlertsConfig) -> Iterator[Trouble]:
        now, host, stuck = time.monotonic(), self._host, self._watchdog.stalled_seconds
        # Early enough to be sent before the watchdog ends the process.
        if stuck >= min(config.stall_seconds, self._patience_seconds / 2):
            cause = f" ({self._watchdog.obstacle})" if self._watchdog.obstacle else ""
            yield Trouble(
                f"stuck:{host}",
                "critical",
                f"A worker on {host} has made no progress for {stuck:.0f} s{cause}.",
                f"The worker on {host} is making progress again.",
            )
        if (behind := now - self.caught_up_at) >= config.behind_seconds:
            yield Trouble(
                f"behind:{host}",
                "warning",
                f"A worker on {host} is behind: it has not caught up for {behind:.0f} s.",
                f"The worker on {host} has caught up.",
            )
        # A shard that never had a message may belong to no chain.
        fed = [
            self.fed_at.setdefault(shard, now)
            for shard, offset in dict(self._shards.first_offsets).items()
            if offset or shard in self.fed_at
        ]
        if fed and (still := now - max(fed)) >= config.stall_seconds:
            yield Trouble(
                f"stalled:{host}",
                "critical",
                f"No block has reached a worker on {host} for {still:.0f} s. The node or the "
                "producer may have stalled.",
                f"Blocks reach the worker on {host} again, or its shards have moved.",
            )
