import numpy as np
import pytest

import hdc
from hdc.memory.prototypes import Categories, Disposition, quality_gate

CODEBOOK = hdc.Codebook()


def case(*words):
    return hdc.bundle(np.stack([CODEBOOK.atom(word) for word in words]))


def member(kind, number, shared=6, own=3):
    return case(
        *(f"{kind} {n}" for n in range(shared)), *(f"{kind} {number} {n}" for n in range(own))
    )


def test_the_opposite_claim_is_quarantined_and_a_stranger_is_not():
    prototype = hdc.bundle(np.stack([member("swap", n) for n in range(9)]))
    swap, stranger = member("swap", 99), member("mint", 0)
    assert quality_gate(swap, prototype) is Disposition.ACCEPT
    assert quality_gate(swap, prototype, holds=False) is Disposition.QUARANTINE
    assert quality_gate(stranger, prototype) is Disposition.ACCEPT
    assert quality_gate(stranger, prototype, holds=False) is Disposition.ACCEPT
    assert quality_gate(prototype, prototype) is Disposition.REJECT
    assert quality_gate(swap, None, holds=False) is Disposition.ACCEPT


def test_a_category_of_two_unrelated_things_knows_both():
    categories = Categories()
    for number in range(30):
        categories.learn("other", member("payment", number))
    categories.learn("other", member("mint", 0, shared=12))
    assert categories.classify(member("mint", 1, shared=12))[0] == "other"
    assert categories.classify(member("payment", 99))[0] == "other"
    assert categories.classify(member("swap", 0))[0] is None


def test_between_two_categories_the_answer_is_unknown():
    categories = Categories()
    for name in ("left", "right"):
        categories.learn(name, member("swap", name, shared=15))
    label, cosines = categories.classify(member("swap", 0, shared=15))
    assert label is None
    assert min(cosines.values()) > 0.5


def test_copies_are_turned_away_and_a_near_copy_of_a_rival_is_quarantined():
    categories = Categories()
    gates = [categories.learn("bot", member("bot", 0)).value for _ in range(5)]
    assert gates == ["accept"] * 3 + ["reject"] * 2
    assert categories.learn("theft", member("bot", 0)) is Disposition.QUARANTINE
    assert categories.learn("theft", member("bot", 1)) is Disposition.ACCEPT


@pytest.mark.parametrize(("decay", "remembered"), [(1.0, "spam"), (0.9, None)])
def test_votes_decay_until_an_old_kind_is_forgotten(decay, remembered):
    categories = Categories(decay=decay)
    categories.learn("spam", member("old", 0))
    categories.learn("left alone", member("rare", 0))
    for number in range(60):
        categories.learn("spam", member("new", number))
    assert categories.classify(member("old", 0))[0] == remembered
    assert categories.classify(member("rare", 0))[0] == "left alone"


def test_everyday_cases_narrow_a_loose_category_but_not_a_common_one():
    categories = Categories()
    for number in range(4):
        categories.learn("odd", member("any", number, shared=3, own=6))
        categories.learn("payment", member("payment", number))
    loose = [member("any", n, shared=3, own=6) for n in range(10, 60)]
    payments = [member("payment", n) for n in range(10, 60)]
    assert all(categories.classify(one)[0] == "odd" for one in loose)
    categories.calibrate(loose + payments)
    assert sum(categories.classify(one)[0] == "odd" for one in loose) <= 2
    assert all(categories.classify(one)[0] == "payment" for one in payments)
    assert categories.classify(member("any", 0, shared=3, own=6))[0] == "odd"
