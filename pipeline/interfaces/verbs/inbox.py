"""Opening a group of the queue."""

import msgspec

from pipeline.core.errors import UsageError
from pipeline.evm.names.units import told_apart, unusual_spellings
from pipeline.interfaces.verbs.access import Access
from pipeline.query.queue.ranking import read_folded
from pipeline.query.queue.results import QueueRow


def folded(access: Access, cursor: str, n: int = 100) -> list[QueueRow]:
    """List the look-alikes folded into the row of the queue that has this cursor, best first."""
    if n < 0:
        raise UsageError(f"n must be 0 or more, not {n}")

    def read() -> list[QueueRow]:
        rows = read_folded(access.store, access.config, cursor, n)
        short = unusual_spellings(end for row in rows for end in (row.from_address, row.to_address))
        return [msgspec.structs.replace(row, short=short) for row in rows]

    return told_apart(read)
