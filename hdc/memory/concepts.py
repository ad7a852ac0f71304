"""Descriptions as algebra: `*` binds words into a relation, `+` bundles the terms."""

import difflib
from collections.abc import Callable, Collection, Iterable

import numpy as np

from hdc.algebra import bundle
from hdc.codebook import Codebook
from hdc.memory.measures import cosine, member_cosine, signs
from hdc.vectors import Vector

Term = tuple[str, ...]
"""The words of one product, sorted."""


class ConceptAlgebra:
    """Parses and encodes expressions over a vocabulary. `also` admits words of an open kind.

    >>> algebra = ConceptAlgebra(["loan", "swap", "pool"])
    >>> algebra.parse("swap * pool + loan")
    [('pool', 'swap'), ('loan',)]
    >>> round(algebra.match(algebra.parse("loan"), algebra.parse("loan + swap")), 1)
    0.7
    """

    def __init__(
        self, words: Iterable[str] = (), *, also: Callable[[str], object] = lambda _: False
    ) -> None:
        self.words = sorted(set(words))
        self._also = also
        self._codebook = Codebook()

    def parse(self, expression: str) -> list[Term]:
        """Split an expression into its terms. A repeated word counts once: `a * a` is `a`."""
        terms = []
        for text in expression.split("+"):
            words = [word.strip() for word in text.split("*")]
            for word in words:
                self._require_known(word, expression)
            terms.append(tuple(sorted(set(words))))
        return list(dict.fromkeys(terms))

    def vector(self, terms: Collection[Term]) -> Vector:
        """The bundle of the terms, which resembles each of them."""
        return bundle(self._products(terms))

    def match(self, query: Collection[Term], description: Collection[Term]) -> float:
        """The cosine of two descriptions, taken before their bundles are rounded to bits."""
        one, other = (signs(self._products(terms)).sum(axis=0) for terms in (query, description))
        return float(one @ other / np.sqrt((one @ one) * (other @ other)))

    def share_held(self, query: Collection[Term], description: Collection[Term]) -> float:
        """The share of the query's terms that can be recognised in the description's bundle."""
        cosines = cosine(self._products(query), self.vector(description))
        return float(np.mean(cosines > member_cosine(len(description)) / 2))

    def _products(self, terms: Collection[Term]) -> Vector:
        if not terms:
            raise ValueError("a description needs at least one term")
        atoms = ([self._codebook.atom(word) for word in term] for term in terms)
        return np.array([np.bitwise_xor.reduce(factors) for factors in atoms])

    def _require_known(self, word: str, expression: str) -> None:
        if not word:
            raise ValueError(f"a word is missing in {expression!r}: write it as a + b * c")
        if word not in self.words and not self._also(word):
            close = difflib.get_close_matches(word, self.words, n=1)
            guess = f" Did you mean {close[0]}?" if close else ""
            raise ValueError(f"unknown word {word!r}.{guess} Known words: {', '.join(self.words)}")
