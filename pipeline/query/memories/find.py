"""`find`: the stored transactions that fit a description.

Each word holds or does not, so SQL picks the rows exactly. `a + b` asks for both in one
transaction, and `a * b` for both at one contract.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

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
from storage import Store

# Only words of the vocabulary and addresses of this shape ever reach the text of a query.
_ADDRESS = re.compile(r"0x[0-9a-f]{40}")
_MAX_WORDS = 32
_KINDS = [kind.value for kind in Kind]


def find(
    store: Store,
    names: Names,
    expression: str,
    n: int,
    chain_id: int | None,
    wanted: Sequence[str] = (),
) -> list[Found]:
    """`wanted` holds further conditions in SQL. With any, the expression may be empty."""
    filled = (chain for chain, head in store.heads().items() if head.transactions)
    chains = [chain for chain in filled if chain_id in (None, chain)]
    named = _named_addresses(names, [*store.heads()] or [1])
    algebra = ConceptAlgebra(
        dict.fromkeys([*feature_words(), *SIGNAL_WORDS, *_KINDS]),
        also=lambda w: w in named or _ADDRESS.fullmatch(w),
    )
    hint = ". A contract is given by its address or its name, such as usdc or aave_v3"
    terms = [] if wanted and not expression.strip() else parse(algebra, expression, hint)
    if not chains:
        return []
    rows = store.query(_Query(named, chains).text(terms, wanted, n)).to_pylist()
    return [_found(row, terms, algebra) for row in rows]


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


class _Query:
    def __init__(self, named: dict[str, dict[int, list[str]]], chains: list[int]) -> None:
        self._named, self._chains = named, chains

    def text(self, terms: list[Term], wanted: Sequence[str], n: int) -> str:
        held = " AND ".join([*wanted, *(f"({self._holds(w)})" for term in terms for w in term)])
        fitting = f"transactions WHERE chain_id IN ({_listed(self._chains)}) AND {held}"
        related = [
            " INTERSECT ".join(f"({self._sites(word)})" for word in term)
            for term in terms
            if len(term) > 1
        ]
        among = (f" AND (chain_id, hash) IN (SELECT c, h FROM ({s}) _(c, h, a))" for s in related)
        signals = ", ".join(column for column, _ in SIGNAL_WORDS.values())
        return f"""
            WITH rows AS (SELECT chain_id, hash, coalesce(to_address, contract_address) AS callee
                          FROM {fitting}),
            events AS (SELECT chain_id, tx_hash, address, topic0, topic1, topic2, topic3 FROM logs
                       WHERE tx_hash IN (SELECT hash FROM rows))
            SELECT hash, chain_id, block_number, epoch(block_time)::BIGINT AS time, protocol,
                   score, kind, usd, features, {signals}
            FROM {fitting} {"".join(among)}
            ORDER BY score DESC, hash LIMIT {int(n)}"""

    def _holds(self, word: str) -> str:
        if word in SIGNAL_WORDS:
            return "{} >= {}".format(*SIGNAL_WORDS[word])
        if word in feature_words():
            return f"list_has_any(features, [{_listed(feature_words()[word])}]::UBIGINT[])"
        if self._is_kind(word):
            return f"kind = '{word}'"
        return " OR ".join(
            f"chain_id = {chain} AND (from_address IN ({_listed(addresses)}) OR "
            f"list_has_any(contracts, [{_listed(map(address_key, addresses))}]::UBIGINT[]))"
            for chain, addresses in self._addresses(word).items()
        )

    def _sites(self, word: str) -> str:
        """The contracts at which a word holds in each transaction."""
        if condition := log_condition(word):
            return f"SELECT chain_id, tx_hash, address FROM events WHERE {condition}"
        if word in SIGNAL_WORDS or word in feature_words() or self._is_kind(word):
            return "SELECT * FROM rows"
        # A token is also at whoever sends or receives it, which makes `swap * usdc` work.
        parties = "unnest(['0x' || right(topic1, 40), '0x' || right(topic2, 40)])"
        return " UNION ALL ".join(
            f"SELECT chain_id, hash, unnest([{_listed(addresses)}]) FROM rows "
            f"WHERE chain_id = {chain} UNION ALL SELECT chain_id, tx_hash, {parties} FROM events "
            f"WHERE chain_id = {chain} AND address IN ({_listed(addresses)}) "
            f"AND {log_condition('transfer')}"
            for chain, addresses in self._addresses(word).items()
        )

    def _is_kind(self, word: str) -> bool:
        """Actions and the names of contracts come first: `swap` is any row with a swap in it."""
        return word in _KINDS and word not in self._named

    def _addresses(self, word: str) -> dict[int, list[str]]:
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
