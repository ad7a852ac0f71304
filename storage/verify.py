"""Reading a whole store to prove that it holds every transaction exactly once."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from storage.files.alerts import ALERT, OUTBOX
from storage.files.heights import heights_between
from storage.files.hot import Entries, check_pages
from storage.files.keys import NO_ROW, hash_keys
from storage.files.manifest import load_head
from storage.files.queues import REFUSED, WAITING
from storage.files.tokens import read_tokens
from storage.read.duplicates import hide_duplicates
from storage.read.layout import JOURNAL_FILE
from storage.read.reader import StoreReader
from storage.read.shard import Shard, Snapshot
from storage.sql.stock import missing_files
from storage.types.batch import CHILDREN
from storage.types.errors import DamageError
from storage.types.ranges import Ranges
from storage.types.schema import TOKEN_FACTS, numbers
from storage.types.selection import EVERYTHING, LARGEST, Selection
from storage.types.values import Problem, Token

_ATTEMPTS = 5


def verify(store: StoreReader) -> list[Problem]:
    """Check every byte first; cross-checks of files that fail that would only repeat it."""
    problems: list[Problem] = []

    def attempt(check: Callable[[], object]) -> None:
        try:
            check()
        except DamageError as error:
            problems.append(Problem(str(error.path), error.problem, error.remedy))

    if store.exists:
        attempt(partial(_check_journal, store))
    for shard in store.open_shards():
        shard.release()
        attempt(partial(_check_entries, shard))
    if any(problem.path.endswith("hot.mdb") for problem in problems):
        return problems
    snapshots = hide_duplicates([shard.held_snapshot() for shard in store.open_shards()])
    for snapshot in snapshots:
        for file in snapshot.checked_files():
            attempt(file.read)
        for segment in snapshot.head.segments:
            attempt(partial(snapshot.check_frames, segment))
    if problems or not snapshots:
        return problems
    for snapshot in snapshots:
        attempt(partial(_check_counts, snapshot))
        attempt(partial(_check_against_rows, snapshot.shard))
        attempt(partial(_check_keys, snapshot, snapshots))
    attempt(partial(_check_views, store))
    return problems


def _check_journal(store: StoreReader) -> None:
    check_pages(store.path / JOURNAL_FILE)
    store.journal.read()
    store.journal.recorded_gaps()


def _check_entries(shard: Shard) -> None:
    check_pages(shard.hot_path)
    with shard.hot.read() as entries:
        head = load_head(entries)
        prefixes = Counter(key[:1] for key, _ in entries.items(b""))
    if (prefixes[ALERT], prefixes[OUTBOX]) != (head.alerts, head.outbox_end - head.outbox_start):
        raise DamageError(shard.hot.path, "it has lost alerts")
    owed = sum(each.waiting + each.failed for each in (head.destinations or {}).values())
    if prefixes[WAITING] + prefixes[REFUSED] != owed:
        raise DamageError(shard.hot.path, "it has lost alerts that were not yet delivered")


def _check_counts(snapshot: Snapshot) -> None:
    """The manifest's counts are those of the files, and each transaction has all its children."""
    snapshot, head = replace(snapshot, hidden=Ranges()), snapshot.head

    def count(table: str, chain_id: int | None) -> int:
        tables = snapshot.read(table, ["seq"], Selection(chain_id=chain_id))
        return sum(rows.num_rows for rows in tables)

    expected: list[tuple[str, int | None, int]] = [("rejects", None, head.rejects)]
    for chain_id, chain in head.chains.items():
        expected += [("transactions", chain_id, chain.transactions)]
        for child, (column, _) in CHILDREN.items():
            tables = snapshot.read("transactions", [column], Selection(chain_id=chain_id))
            expected += [(child, chain_id, sum(int(numbers(t[column], 0).sum()) for t in tables))]
        expected += [("blocks", chain_id, chain.blocks)]
    for table, owner, wanted in expected:
        if (found := count(table, owner)) != wanted:
            of_chain = "" if owner is None else f" of chain {owner}"
            problem = f"it counts {wanted:,} {table}{of_chain}, but the files hold {found:,}"
            raise DamageError(snapshot.shard.hot.path, problem)


def _check_against_rows(shard: Shard) -> None:
    """Compare the hot entries with the rows of the same commit, if a writer leaves time for it."""
    for _ in range(_ATTEMPTS):
        snapshot = shard.snapshot()
        with shard.hot.read() as entries:
            if load_head(entries).version == snapshot.head.version:
                _check_heights(snapshot, entries)
                _check_tokens(snapshot, entries)
                return


def _check_heights(snapshot: Snapshot, entries: Entries) -> None:
    """The canonical hashes are those of the stored blocks."""
    for chain_id in snapshot.head.chains:
        blocks = snapshot.collect("blocks", ["block_number"], Selection(chain_id=chain_id))
        stored = zip(*(column.to_pylist() for column in blocks.columns), strict=True)
        canonical = heights_between(entries, chain_id, 0, LARGEST)
        if odd := set(stored) ^ {(number, height.seq) for number, height in canonical}:
            height = min(number for number, _ in odd)
            problem = f"block {height} of chain {chain_id} differs from the stored one"
            raise DamageError(entries.path, problem)


def _check_tokens(snapshot: Snapshot, entries: Entries) -> None:
    """Each token has one row, and its entry says the same."""
    rows = snapshot.collect("tokens", TOKEN_FACTS.names, EVERYTHING).to_pylist()
    stored = {(row.pop("seq"), Token(**row)) for row in rows}
    if odd := stored ^ set(read_tokens(entries, None)):
        address = min(token.address for _, token in odd)
        raise DamageError(entries.path, f"the token {address} differs from the stored one")


def _check_keys(snapshot: Snapshot, everyone: Sequence[Snapshot]) -> None:
    """Looking up each row's hash finds that row, and no other of the same chain."""
    for rows in snapshot.read("transactions", ["chain_id", "hash", "seq"]):
        keys, own = hash_keys(rows["hash"]), numbers(rows["seq"])
        for other in everyone:
            asked, seqs = other.lookup(keys)
            itself = (seqs == own[asked]) & (other is snapshot)
            if other is snapshot and len(np.unique(asked[itself])) < len(own):
                path = snapshot.shard.run_path(0).with_name("*.keys")
                raise DamageError(path, "some transactions cannot be found by their hash")
            suspects = rows.take(np.unique(asked[~itself & (seqs != NO_ROW)]))
            asked, found = other.locate(suspects["hash"], ["chain_id"])
            twice = numbers(found["chain_id"]) == numbers(suspects["chain_id"])[asked]
            if other is snapshot:
                twice &= numbers(found["seq"]) != numbers(suspects["seq"])[asked]
            if twice.any():
                problem = f"the transaction {found['hash'][int(twice.argmax())]} is stored twice"
                raise DamageError(snapshot.shard.hot.path, problem)


def _check_views(store: StoreReader) -> None:
    shards = store.open_shards()
    if any(shard.elsewhere for shard in shards) or not any(s.head().next_frame for s in shards):
        return
    path = store.path / "cold" / "views.sql"
    # A live writer deletes a file only after it has left the views, so a second look settles it.
    if lost := set(missing_files(path)) & set(missing_files(path)):
        raise DamageError(path, f"it lists {min(lost)}, which is gone")
