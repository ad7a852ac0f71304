"""Where followed blocks go."""

from typing import Protocol

from storage import Batch, Gap


class Sink(Protocol):
    name: str  # tells its progress file from another destination's

    def deliver(self, batch: Batch) -> dict[int, str]:
        """Make a batch safe. Give the line and cause of each record that was refused."""

    def record_gap(self, gap: Gap) -> None: ...

    def highest_blocks(self, chain_id: int, count: int) -> dict[int, str]:
        """Give the hashes of the highest blocks that it is known to hold, by height."""

    def idle(self) -> None: ...
