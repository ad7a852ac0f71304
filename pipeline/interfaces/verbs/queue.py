"""Reading: the queue, and the account of one transaction."""

from collections.abc import Iterable
from datetime import timedelta

import msgspec

from pipeline.core.durations import seconds_of
from pipeline.core.errors import NotFoundError, UsageError
from pipeline.evm.names.units import told_apart, unusual_spellings
from pipeline.evm.transaction import Transaction, checked_hex, find_each, is_address
from pipeline.interfaces.verbs.access import Access
from pipeline.interfaces.verbs.similar import close_ones
from pipeline.learning.labels.teacher import label_name
from pipeline.query.queue.abridged import abridge
from pipeline.query.queue.candidates import Filters
from pipeline.query.queue.ranking import read_queue
from pipeline.query.queue.reader import Reader
from pipeline.query.queue.results import Explanation, QueueRow
from pipeline.query.wanted import checked_kinds, checked_usd

_EARLIER_LOOKALIKES = 3


def top(
    access: Access,
    n: int = 20,
    *,
    since: str | timedelta | None = None,
    touching: str | None = None,
    chain_id: int | None = None,
    label: str | None = None,
    kind: str | Iterable[str] | None = None,
    min_usd: float | None = None,
    muted: bool = False,
    fold: bool = True,
    after: str | None = None,
) -> list[QueueRow]:
    """List the transactions most worth a look, or with `muted` those that mutes took out.

    `kind` is one kind or several, and `min_usd` the least dollars at stake.
    `since` counts back from the newest stored block. For the next page, pass the last row's
    `cursor` as `after`, with the same filters: it reads the queue as it stood on the first.
    """
    if not 0 <= n < 2**32:
        raise UsageError(f"n must be between 0 and {2**32 - 1:,}, not {n}")
    filters = Filters(
        since_seconds=None if since is None else seconds_of(since),
        touching=None if touching is None else checked_hex(touching, "address", 40),
        chain_id=chain_id,
        label=None if label is None else label_name(label),
        muted=muted,
        fold=fold,
        kinds=checked_kinds(kind),
        min_usd=checked_usd(min_usd),
    )
    return told_apart(lambda: _spelled(read_queue(access.store, access.config, n, filters, after)))


def _spelled(rows: list[QueueRow]) -> list[QueueRow]:
    short = unusual_spellings(end for row in rows for end in (row.from_address, row.to_address))
    return [msgspec.structs.replace(row, short=short) for row in rows]


def explain(
    access: Access, tx_hash: str, *, chain_id: int | None = None, recall: bool = True
) -> Explanation:
    """Say what a transaction did and why it scored as it did.

    Without `recall`, the slower part is left out: earlier look-alikes, and what the memories say.
    A transaction that is not stored is fetched from the node in `[rpc]`, and teaches nothing.
    """
    if is_address(tx_hash):
        raise UsageError(f"{tx_hash} is no transaction hash but an address: ask `address` about it")
    try:
        (found,), stored = find_each(access.store, [tx_hash], chain_id, abridge), True
    except NotFoundError as error:
        if not access.config.rpc.url:
            raise NotFoundError(f"{error}; with a node in GOLEM_RPC_URL it is fetched") from None
        from pipeline.interfaces.verbs.unstored import fetched

        found, stored = fetched(access, checked_hex(tx_hash, "hash", 64), chain_id), False
    case = told_apart(lambda: _explain(access, found, recall and stored))
    return msgspec.structs.replace(case, stored=stored)


def _explain(access: Access, stored: Transaction, recall: bool) -> Explanation:
    from pipeline.query.explain.explanation import explain

    reader, row = Reader(access.store, access.config), stored.row
    if not recall:
        return explain(stored, reader, [], None)

    from pipeline.query.memories.familiarity import familiarity

    close = close_ones(
        access, row["hash"], _EARLIER_LOOKALIKES, row["chain_id"], row["block_number"]
    )
    if close is None:
        return explain(stored, reader, [], None)
    return explain(stored, reader, close, familiarity(access.store, reader.names, row))
