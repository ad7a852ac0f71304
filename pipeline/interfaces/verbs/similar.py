"""Finding look-alikes."""

import logging
from collections.abc import Iterable

from pipeline.core.errors import NotFoundError, UsageError
from pipeline.interfaces.verbs.access import Access
from pipeline.query.lookalikes.results import USUAL_RANK, Lookalike
from storage.types.errors import CacheTooSmallError

_MOST_HITS = 100_000

_log = logging.getLogger(__name__)


def close_ones(
    access: Access, tx_hash: str, k: int, chain_id: int, before_block: int | None = None
) -> list[Lookalike] | None:
    """For an account that stands without them too. None if they cannot be searched."""
    try:
        found = similar(access, tx_hash, k=k, chain_id=chain_id, before_block=before_block)
    except CacheTooSmallError as error:
        _log.warning("%s", error)
        return None
    return [one for one in found if one.close]


def similar(
    access: Access,
    hashes: str | Iterable[str],
    *,
    k: int = 10,
    other_senders: bool = False,
    before_block: int | None = None,
    chain_id: int | None = None,
    ignore_addresses: bool = False,
) -> list[Lookalike]:
    """Find the `k` stored transactions most like each given one, the best first.

    `chain_id` and `before_block` limit the answers, not the queries. With `ignore_addresses`,
    only behaviour counts, and not which contracts were involved.
    """
    from pipeline.evm.names import Names
    from pipeline.evm.names.units import told_apart
    from pipeline.evm.transaction import checked_hex
    from pipeline.query.lookalikes.candidates import Scope
    from pipeline.query.lookalikes.search import Search
    from pipeline.query.lookalikes.wording import in_doubt, lookalikes, usual_of

    if not 1 <= k <= _MOST_HITS:
        raise UsageError(f"k must be between 1 and {_MOST_HITS:,}, got {k}")
    if before_block is not None and before_block < 0:
        raise UsageError(f"before_block must not be negative, got {before_block}")
    given = [hashes] if isinstance(hashes, str) else hashes
    asked = list(dict.fromkeys(checked_hex(text, "transaction hash", 64) for text in given))
    if not asked:
        return []
    store = access.store
    found = store.find(asked)
    rows = found.transactions.select(["hash", "chain_id", "to_address", "contract_address"])
    # A transaction signed without a chain id may be on several chains.
    stored = sorted(enumerate(rows.to_pylist()), key=lambda row: row[1]["chain_id"] == chain_id)
    places = {row["hash"]: (place, row) for place, row in stored}
    if missing := [tx_hash for tx_hash in asked if tx_hash not in places]:
        more = f" (nor {len(missing) - 1} more of those given)" if len(missing) > 1 else ""
        raise NotFoundError(f"{missing[0]} is not in the store{more}; ingest its block first")
    queries = [places[tx_hash] for tx_hash in asked]
    scope = Scope(chain_id, before_block)
    search = Search(store, scope, other_senders=other_senders, addresses=not ignore_addresses)
    asking = found.transactions.take([place for place, _ in queries])
    matches = search.matches(asking, k)
    usual = [usual_of(own) for own in matches]
    if k < USUAL_RANK and (doubts := [at for at, own in enumerate(matches) if in_doubt(own)]):
        for at, deeper in zip(doubts, search.matches(asking.take(doubts), USUAL_RANK), strict=True):
            usual[at] = usual_of(deeper)
    names = Names(access.config, store)
    emitters, bounds = found.logs["address"], found.log_offsets
    return told_apart(
        lambda: [
            lookalike
            for (place, row), own, bar in zip(queries, matches, usual, strict=True)
            for lookalike in lookalikes(
                row, emitters[bounds[place] : bounds[place + 1]].to_pylist(), own, bar, names
            )
        ]
    )
