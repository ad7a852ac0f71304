import numpy as np
import pytest

import hdc
from hdc.memory import CompositionalNovelty, ConceptAlgebra, Resonator
from hdc.memory.measures import cosine

ALGEBRA = ConceptAlgebra("abcdefghijklmnop")


def keys(*values):
    return np.array(values, np.uint64)


def test_a_product_binds_before_a_sum_and_resembles_neither_factor():
    atom = hdc.Codebook().atom
    terms = ALGEBRA.parse("a * b + c + d")
    assert np.array_equal(
        ALGEBRA.vector(terms), hdc.bundle([atom("a") ^ atom("b"), atom("c"), atom("d")])
    )
    assert abs(ALGEBRA.match([("a",)], terms)) < 0.05
    assert ALGEBRA.match(ALGEBRA.parse("b*a"), terms) == pytest.approx(3**-0.5, abs=0.03)


def test_a_word_times_itself_does_not_cancel():
    assert np.array_equal(ALGEBRA.vector(ALGEBRA.parse("a * a")), hdc.Codebook().atom("a"))


@pytest.mark.parametrize("expression", ["", "a +", "a + + b", "* a", "a * "])
def test_an_empty_term_is_an_error(expression):
    with pytest.raises(ValueError, match="a word is missing"):
        ALGEBRA.parse(expression)


def test_an_unknown_word_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'swop'\. Did you mean swap\? Known words: loan, swap"):
        ConceptAlgebra(["swap", "loan"]).parse("loan + swop")


def test_terms_are_recognised_in_a_long_description():
    description = ALGEBRA.parse("+".join("abcdefghijklmn"))
    assert ALGEBRA.share_held(ALGEBRA.parse("a + n"), description) == 1
    assert ALGEBRA.share_held(ALGEBRA.parse("a + p"), description) == 0.5


@pytest.mark.parametrize("size", [3, 7, 9, 15])
def test_novelty_has_the_same_scale_for_any_number_of_parts(size):
    grid = np.arange(size * size, dtype=np.uint64).reshape(size, size)
    known = CompositionalNovelty(grid.ravel(), np.arange(size + 1) * size)
    repeat, mix, strange = map(known.judge, (grid[0], grid[:, 0], grid[0] + 1000))
    assert (repeat.verdict, repeat.score) == ("familiar", 0)
    assert (mix.verdict, mix.score) == ("new mix", pytest.approx(0.42, abs=0.07))
    assert (strange.verdict, strange.score) == ("unknown", 1)
    assert strange.unknown_parts == (grid[0] + 1000).tolist()


def test_common_parts_do_not_make_a_stranger_known():
    known = CompositionalNovelty(keys(1, 2, 3, 4, 5), np.array([0, 5]))
    parts = keys(1, 2, 3, 4, 99)
    assert known.judge(parts).verdict == "new mix"
    assert known.judge(parts, telling=parts > 4).verdict == "unknown"


def codebooks(factors, size):
    return [hdc.items(np.arange(size, dtype=np.uint64) + 1000 * f) for f in range(factors)]


@pytest.mark.parametrize(("factors", "size"), [(1, 5), (3, 50), (4, 15), (5, 8)])
def test_the_resonator_factors_products(factors, size):
    books, rng = codebooks(factors, size), np.random.default_rng(0)
    resonator = Resonator(books)
    for rows in rng.integers(size, size=(5, factors)).tolist():
        product = np.bitwise_xor.reduce([book[row] for book, row in zip(books, rows, strict=True)])
        assert resonator.factor(product) == tuple(rows)


def test_the_resonator_reports_failure_on_a_bundle_where_unbinding_works():
    books, roles = codebooks(3, 10), hdc.items(keys(7001, 7002, 7003))
    record = hdc.bundle([role ^ book[4] for role, book in zip(roles, books, strict=True)])
    assert Resonator(books).factor(record) is None
    assert [cosine(b, record ^ r).argmax() for r, b in zip(roles, books, strict=True)] == [4, 4, 4]


def test_a_word_is_changed_by_encoding_again_since_xor_moves_away():
    atom = hdc.Codebook().atom
    old, new = (ALGEBRA.vector(ALGEBRA.parse("+".join(w))) for w in ("abcdefghi", "abcdefghp"))
    assert cosine(old ^ atom("i") ^ atom("p"), new) < 0.4 < 0.7 < cosine(old, new)
