"""Notices when Golem is not seeing the chain, so that silence can mean safety."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pipeline.core.config.alerts import AlertsConfig
from storage.types.values import Severity

_MOST_HEADS = 10_000


@dataclass(frozen=True)
class Trouble:
    """Something that is wrong now. It is told once it has been so for `patience` seconds."""

    key: str
    severity: Severity
    text: str
    recovery: str
    patience: float = 0


Probe = Callable[[AlertsConfig], Iterator[Trouble]]


class Vigil:
    def __init__(self) -> None:
        self._since: dict[str, float] = {}
        self.told: dict[str, Trouble] = {}

    def review(self, troubles: Sequence[Trouble], now: float) -> Iterator[tuple[Trouble, bool]]:
        """Give each trouble once as it begins, and once more, with True, when it is over."""
        self._since = {each.key: self._since.get(each.key, now) for each in troubles}
        for key in [key for key in self.told if key not in self._since]:
            yield self.told.pop(key), True
        for each in troubles:
            if each.key not in self.told and now - self._since[each.key] >= each.patience:
                self.told[each.key] = each
                yield each, False


class NodeProbe:
    """Judges a follower by its reports. It is asked from another thread, as a stuck one is mute."""

    def __init__(
        self, confirmations: int, first: int = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._confirmations = confirmations
        self._first = first
        self._clock = clock
        self._chain = "the chain"
        self._head = self._last = -1
        self._moved_at = clock()
        self._unread: deque[tuple[int, float]] = deque()  # heights, and when each was first due
        self._gaps: Sequence[tuple[int, int]] = ()
        self._held_at: float | None = None

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """While the follower waits for the bucket, the node is not to blame for the silence."""
        self._held_at = began = self._clock()
        yield  # a follower that is stopped meanwhile has not recovered
        self._moved_at += self._clock() - began
        self._held_at = None

    def see(
        self, chain: str, head: int | None, last: int | None, gaps: Sequence[tuple[int, int]]
    ) -> None:
        now, head, last = self._clock(), -1 if head is None else head, -1 if last is None else last
        if head > self._head or last > self._last:
            self._moved_at = now
        due = head - self._confirmations
        if head > self._head and due >= self._first and len(self._unread) < _MOST_HEADS:
            self._unread.append((due, now))
        read = max([last, *(end for _, end in gaps)])
        while self._unread and self._unread[0][0] <= read:
            self._unread.popleft()
        # The highest so far, or two stuck nodes behind one URL would look like progress.
        self._head, self._last = max(head, self._head), max(last, self._last)
        self._chain, self._gaps = chain, gaps

    def __call__(self, config: AlertsConfig) -> Iterator[Trouble]:
        now, chain, gaps = self._clock(), self._chain, self._gaps
        if (held_at := self._held_at) is not None:
            yield Trouble(
                f"held:{chain}",
                "critical",
                f"Golem reads no blocks of {chain} until the bucket takes the rows that wait, or "
                "store.unsent_mb is raised.",
                f"The bucket has caught up, and Golem reads {chain} again.",
            )
        if (still := (held_at or now) - self._moved_at) >= config.stall_seconds:
            last = f" The last was block {self._last}." if self._last >= 0 else ""
            yield Trouble(
                f"stalled:{chain}",
                "critical",
                f"No new block of {chain} has come for {still:.0f} s; the node may have "
                f"stalled.{last}",
                f"Blocks of {chain} are coming again.",
            )
        for height, due_at in list(self._unread)[:1]:
            if now - due_at >= config.behind_seconds:
                yield Trouble(
                    f"behind:{chain}",
                    "warning",
                    f"Golem is behind on {chain}: it is at block {max(self._last, 0)}, and block "
                    f"{height} has waited for {now - due_at:.0f} s.",
                    f"Golem is less than {config.behind_seconds:g} s behind on {chain} again.",
                )
        if gaps:
            missing = sum(last - first + 1 for first, last in gaps)
            yield Trouble(
                f"gap:{chain}",
                "warning",
                f"A gap in {chain} stays open, from block {gaps[0][0]}. Blocks that no monitor "
                f"has seen: {missing:,}.",
                f"The gaps in {chain} are filled.",
                config.gap_seconds,
            )
