"""Find the codewords whose product a vector is, without trying every combination."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hdc.memory.measures import signs
from hdc.vectors import DIMENSIONS, Vector, checked

_Signs = NDArray[np.float32]

_MATCH = 0.99  # the cosine at which a decoded product is the target


class Resonator:
    """Factors a product of one codeword from each codebook. A bundle is no product: it fails.

    >>> from hdc import Codebook
    >>> books = [np.array([Codebook().atom(f"{b}{i}") for i in range(20)]) for b in "abc"]
    >>> Resonator(books).factor(books[0][3] ^ books[1][17] ^ books[2][5])
    (3, 17, 5)
    """

    def __init__(self, codebooks: Sequence[Vector], *, sweeps: int = 50, starts: int = 1) -> None:
        """A search can settle on a wrong answer; each of the further `starts` begins elsewhere."""
        if not codebooks or not all(len(book) for book in codebooks):
            raise ValueError("a resonator needs codebooks, each with at least one codeword")
        self._books = [signs(checked(book, "a codebook", ndim=2)) for book in codebooks]
        self._sweeps, self._starts = sweeps, starts

    def factor(self, product: Vector) -> tuple[int, ...] | None:
        """The row of each codebook, or None if no combination was found that gives `product`."""
        target = signs(checked(product, "product", ndim=1))
        for start in range(self._starts):
            # Each factor starts as all its codewords at once, and is never snapped to just one.
            chance = np.random.RandomState(start)
            mixes = (chance.choice([1, -1 if start else 1], len(book)) for book in self._books)
            guesses = [
                np.copysign(1, mix.astype(np.float32) @ book)
                for mix, book in zip(mixes, self._books, strict=True)
            ]
            if rows := self._search(target, guesses):
                return rows
        return None

    def _search(self, target: _Signs, guesses: list[_Signs]) -> tuple[int, ...] | None:
        unexplained = target * np.prod(guesses, axis=0)
        for _ in range(self._sweeps):
            rows = []
            for place, book in enumerate(self._books):
                unexplained *= guesses[place]
                agreement = book @ unexplained
                guesses[place] = np.copysign(1, agreement @ book)
                unexplained *= guesses[place]
                # Two negated factors give the same product, so the sign says nothing.
                rows.append(int(np.abs(agreement).argmax()))
            chosen = [book[row] for book, row in zip(self._books, rows, strict=True)]
            if abs(np.prod(chosen, axis=0) @ target) >= _MATCH * DIMENSIONS:
                return tuple(rows)
        return None
