"""`find`: the stored transactions that fit a description.

Each word holds of a row or does not, so the store's ranking picks the rows exactly. `a + b` asks
for both in one transaction. `a * b` asks for both at one contract, which SQL tells from the logs.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdc.memory.concepts import ConceptAlgebra, Term
from pipeline.core.errors import UsageError
from pipeline.evm.facts.keys import address_key
from pipeline.evm.kinds import Kind
from pipeline.evm.names import Names
from pipeline.learning.memories.results import Found
from pipeline.learning.memories.vocabulary import (
    SIGNAL_WORDS,
    concepts_of,
    feature_words,
    log_condition,
    name_words,
)
from pipeline.query.sieve import Flags, Wanted, in_both
from storage import Store
from storage.read.shard import Snapshot
from storage.types.batch import Indices
from storage.types.schema import numbers
from storage.types.selection import Selection

# Only words of the vocabulary, stored hashes and such addresses ever reach the text of a query.
_ADDRESS = re.compile(r"0x[0-9a-f]{40}")
_MAX_WORDS = 32
_MOST_TRIED = 2000
_SHOWN = (
    *("hash", "chain_id", "block_number", "block_time", "protocol", "kind", "usd", "features"),
    *(column for column, _ in SIGNAL_WORDS.values()),
)
_KINDS = [kind.value for kind in Kind]


def find(
    store: Store,
    names: Names,
    expression: str,
    n: int,
    chain_id: int | None,
    kinds: Sequence[str] = (),
    min_usd: float | None = None,
) -> list[Found]:
    """With kinds or dollars to go by, the expression may be empty."""
    filled = (chain for chain, head in store.heads().items() if head.transactions)
    chains = [chain for chain in filled if chain_id in (None, chain)]
    named = _named_addresses(names, [*store.heads()] or [1])
    algebra = ConceptAlgebra(
        dict.fromkeys([*feature_words(), *SIGNAL_WORDS, *_KINDS]),
        also=lambda w: w in named or _ADDRESS.fullmatch(w),
    )
    hint = ". A contract is given by its address or its name, such as usdc or aave_v3"
    wanted = kinds or min_usd is not None
    terms = [] if wanted and not expression.strip() else parse(algebra, expression, hint)
    if not chains:
        return []
    words = _Words(named, chains)
    fitting = _Fitting(words, {word for term in terms for word in term}, kinds, min_usd)
    rows = _best(store, fitting, words, [term for term in terms if len(term) > 1], n, chain_id)
    rows = rows.append_column("time", pc.divide(rows["block_time"].cast(pa.int64()), 1000))
    rows = rows.drop_columns("block_time").sort_by([("score", "descending"), ("hash", "ascending")])
    return [_found(row, terms, algebra) for row in rows.to_pylist()]


def _best(
    store: Store,
    fitting: "_Fitting",
    words: "_Words",
    related: list[Term],
    n: int,
    chain_id: int | None,
) -> pa.Table:
    """Try the related words on the best rows. If few of those pass, try them on all at once."""
    best = partial(store.best, columns=_SHOWN, chain_id=chain_id, sieves=[fitting])
    if not related:
        return best(n)
    for depth in (d for d in (2 * n, 16 * n) if d <= _MOST_TRIED):
        if not (rows := best(depth)).num_rows:
            return rows
        passing = store.query(words.related(related, rows["hash"].to_pylist()))
        keys = {(row["shard"], row["seq"]) for row in passing.to_pylist()}
        tried = zip(rows["shard"].to_pylist(), rows["seq"].to_pylist(), strict=True)
        kept = rows.filter([key in keys for key in tried])
        if kept.num_rows >= n or rows.num_rows < depth:
            return kept[:n]
    fitting.only = store.query(words.related(related, None))
    return best(n)


def parse(algebra: ConceptAlgebra, expression: str, hint: str = "") -> list[Term]:
    """Read an expression as it is typed: in any case, and with a space for `+`."""
    spelled = re.sub(r"(?<=\w)(?:\s*,\s*|\s+)(?=\w)", "+", expression.lower().replace("-", "_"))
    try:
        terms = algebra.parse(spelled)
    except ValueError as error:
        raise UsageError(f"{error}{hint}") from None
    if sum(map(len, terms)) > _MAX_WORDS:
        raise UsageError(f"a description may have at most {_MAX_WORDS} words")
    return terms


def _named_addresses(names: Names, chains: list[int]) -> dict[str, dict[int, list[str]]]:
    named: dict[str, dict[int, list[str]]] = {}
    for chain in chains:
        for address, name in names.contracts(chain).items():
            for word in name_words(name) if _ADDRESS.fullmatch(address) else ():
                named.setdefault(word, {}).setdefault(chain, []).append(address)
    return named


class _Fitting(Wanted):
    """Passes the rows of which every word holds."""

    def __init__(
        self, words: "_Words", asked: set[str], kinds: Sequence[str], min_usd: float | None
    ) -> None:
        self._signals = [SIGNAL_WORDS[word] for word in asked if word in SIGNAL_WORDS]
        asked = asked - SIGNAL_WORDS.keys()
        self._features = [feature_words()[word] for word in asked if word in feature_words()]
        asked = asked - feature_words().keys()
        self._kinds = [word for word in asked if words.is_kind(word)]
        self._addresses = [words.addresses(word) for word in asked if not words.is_kind(word)]
        groups = [[a for own in each.values() for a in own] for each in self._addresses]
        super().__init__(kinds or self._kinds, min_usd, groups)
        self.columns = [
            *self.columns,
            *(column for column, _ in self._signals),
            *["features"] * bool(self._features),
            *["kind"] * bool(self._kinds),
            *["from_address", "contracts"] * bool(self._addresses),
        ]
        self.only: pa.Table | None = None  # shard and seq

    def among(self, snapshot: Snapshot, selection: Selection) -> Indices | None:
        found = super().among(snapshot, selection)
        if self.only is None:
            return found
        own = numbers(self.only["seq"])[numbers(self.only["shard"]) == snapshot.shard.number]
        return in_both(found, np.unique(own))

    def passes(self, rows: pa.Table) -> Flags:
        passing = super().passes(rows)
        for column, least in self._signals:
            passing &= numbers(rows[column]) >= least
        for features in self._features:
            passing &= _has_any(rows["features"], features)
        for kind in self._kinds:
            passing &= pc.is_in(rows["kind"], pa.array([kind])).to_numpy()
        for by_chain in self._addresses:
            named = np.zeros(rows.num_rows, np.bool_)
            for chain, addresses in by_chain.items():
                sent = pc.is_in(rows["from_address"], pa.array(addresses, pa.string())).to_numpy()
                called = _has_any(rows["contracts"], map(address_key, addresses))
                named |= (numbers(rows["chain_id"]) == chain) & (sent | called)
            passing &= named
        return passing


def _has_any(lists: pa.ChunkedArray, values: Iterable[int]) -> Flags:
    wanted, found = np.fromiter(values, np.uint64), [np.zeros(0, np.bool_)]
    # The values are hashes, so their last 16 bits rule out nearly all others, and cheaply.
    endings = np.zeros(2**16, np.bool_)
    endings[wanted.astype(np.uint16)] = True
    for chunk in filter(len, lists.chunks):
        offsets = chunk.offsets.to_numpy()
        held = chunk.values.to_numpy()[: offsets[-1]]
        near = np.flatnonzero(endings.take(held.astype(np.uint16)))
        found.append(np.diff(near[np.isin(held[near], wanted)].searchsorted(offsets)) > 0)
    return np.concatenate(found)


class _Words:
    def __init__(self, named: dict[str, dict[int, list[str]]], chains: list[int]) -> None:
        self._named, self._chains = named, chains

    def related(self, terms: list[Term], hashes: list[str] | None) -> str:
        """Give SQL for the rows, of these or of all, where each term's words share a contract."""
        sites = (" INTERSECT ".join(f"({self._sites(word)})" for word in term) for term in terms)
        shared = (f"(chain_id, hash) IN (SELECT c, h FROM ({s}) _(c, h, a))" for s in sites)
        scope = f"chain_id IN ({_listed(self._chains)})"
        asked = f"hash IN ({_listed(hashes)}) AND " if hashes else ""
        return f"""
            WITH placed AS MATERIALIZED (
                SELECT chain_id, hash, coalesce(to_address, contract_address) AS callee, shard, seq
                FROM transactions WHERE {asked}{scope}),
            rows AS (SELECT chain_id, hash, callee FROM placed),
            events AS (SELECT chain_id, tx_hash, address, topic0, topic1, topic2, topic3 FROM logs
                       WHERE {asked and "tx_" + asked}{scope})
            SELECT shard, seq FROM placed WHERE {" AND ".join(shared)}"""

    def _sites(self, word: str) -> str:
        """The contracts at which a word holds in each transaction."""
        if condition := log_condition(word):
            return f"SELECT chain_id, tx_hash, address FROM events WHERE {condition}"
        if word in SIGNAL_WORDS or word in feature_words() or self.is_kind(word):
            return "SELECT * FROM rows"
        # A token is also at whoever sends or receives it, which makes `swap * usdc` work.
        parties = "unnest(['0x' || right(topic1, 40), '0x' || right(topic2, 40)])"
        return " UNION ALL ".join(
            f"SELECT chain_id, hash, unnest([{_listed(addresses)}]) FROM rows "
            f"WHERE chain_id = {chain} UNION ALL SELECT chain_id, tx_hash, {parties} FROM events "
            f"WHERE chain_id = {chain} AND address IN ({_listed(addresses)}) "
            f"AND {log_condition('transfer')}"
            for chain, addresses in self.addresses(word).items()
        )

    def is_kind(self, word: str) -> bool:
        """Actions and the names of contracts come first: `swap` is any row with a swap in it."""
        return word in _KINDS and word not in self._named

    def addresses(self, word: str) -> dict[int, list[str]]:
        if _ADDRESS.fullmatch(word):
            return {chain: [word] for chain in self._chains}
        return self._named[word]


def _listed(values: Iterable[int] | Iterable[str]) -> str:
    return ", ".join(map(repr, values))


def _found(row: dict[str, Any], terms: list[Term], algebra: ConceptAlgebra) -> Found:
    concepts, asked = concepts_of(row), {word for term in terms for word in term}
    description = [*terms, *((word,) for word in concepts if word not in asked)]
    shown = ("hash", "chain_id", "block_number", "time", "protocol", "score", "kind", "usd")
    match = round(algebra.match(terms, description), 2) if terms else 0.0
    return Found(**{key: row[key] for key in shown}, concepts=concepts, match=match)
