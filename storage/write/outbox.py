"""A writer's side of the destinations' queues."""

from collections.abc import Callable, Mapping

from storage.files import queues
from storage.files.alerts import read_outbox
from storage.types.destinations import Destination, Subscription
from storage.types.values import Alert
from storage.write.manifest_writer import ManifestWriter


class Outboxes:
    """Any thread may use it. `on_queued` is called after each commit that raises an alert."""

    def __init__(self, manifest: ManifestWriter) -> None:
        self._manifest = manifest
        self.on_queued: Callable[[], None] = lambda: None

    def destinations(self) -> dict[str, Destination]:
        return self._manifest.shard.head().destinations or {}

    def subscribe(self, wishes: Mapping[str, Subscription]) -> None:
        """Say who is sent the alerts of later commits."""
        known = self._manifest.shard.head().destinations
        if known is not None and wishes == {
            name: each.subscription for name, each in known.items() if each.subscription
        }:
            return
        with self._manifest.edit() as edit:
            head = edit.head
            queues.subscribe(edit.entries, head, wishes)
            # Format 1 had one outbox for all. If it was being read, what is left is still owed.
            if known is None and head.outbox_start - 1 > head.outbox_dropped:
                for name in (name for name, wish in wishes.items() if wish.everything):
                    for number, alert in read_outbox(edit.entries, None, 0):
                        queues.Queues(edit.entries, head).push(name, number, alert)

    def oldest(self, name: str) -> tuple[int, Alert] | None:
        if self._manifest.fenced:  # the next owner's to deliver
            return None
        with self._manifest.shard.hot.read() as entries:
            return next(iter(queues.read_queue(entries, queues.WAITING, name, 1)), None)

    def settle(self, name: str, number: int, alert: Alert, refusal: str | None = None) -> None:
        with self._manifest.edit() as edit:
            queues.Queues(edit.entries, edit.head).settle(name, number, alert, refusal)

    def postpone(self, name: str, problem: str, not_before: float) -> None:
        """Note why a destination's alerts wait, and the time before which it wants none."""
        known = self.destinations().get(name)
        if known and (known.problem, known.not_before) != (problem, not_before):
            with self._manifest.edit() as edit:
                if destination := (edit.head.destinations or {}).get(name):
                    destination.problem, destination.not_before = problem, not_before
