import numpy as np
import pytest

import hdc
from hdc.memory.families import Families

CODEBOOK = hdc.Codebook()
KINDS = ("exchange", "lender", "bridge", "market")


def transaction(kind, protocol, number):
    """Four fields that all transactions share, three of the kind, and two of its own."""
    words = [f"all {n}" for n in range(4)] + [f"{kind} {n}" for n in range(3)]
    words += [f"{kind} protocol {protocol}", f"{kind} {protocol} {number}"]
    return hdc.bundle(np.stack([CODEBOOK.atom(word) for word in words]))


def prototypes(kinds=KINDS, protocols=range(3)):
    return {
        f"{kind} {protocol}": np.mean(
            [hdc.unpack(transaction(kind, protocol, n)) * 2.0 - 1 for n in range(8)],
            axis=0,
            dtype=np.float32,
        )
        for kind in kinds
        for protocol in protocols
    }


@pytest.fixture
def families():
    made = Families(bits=hdc.DIMENSIONS, capacity=6)
    made.regroup(prototypes())
    return made


def test_centring_admits_new_members_and_no_outsiders(families):
    assert families.names == [f"{kind} 0" for kind in KINDS] + [None, None]
    for kind in KINDS:
        assert families.nearest(transaction(kind, 9, 0))[0] == f"{kind} 0"
    outsiders = [transaction(f"stranger {n}", 0, 0) for n in range(20)]
    assert [families.nearest(one) for one in outsiders] == [None] * 20
    # Without it, the shared fields alone would have let them in.
    assert hdc.similarity(np.stack(outsiders), transaction("lender", 0, 0)).min() > 0.58
    assert families.likeness()[0, 1:].max() < 0.15


def test_a_family_outlives_its_founder_but_not_its_last_member(families):
    families.bar = 0.5
    members = families.regroup(prototypes(("lender", "bridge", "market", "oracle"), (1, 2)))
    assert families.names == [None, "lender 0", "bridge 0", "market 0", "oracle 1", None]
    assert members["lender 2"][0] == 1
    assert families.nearest(transaction("exchange", 9, 0)) is None


def test_when_every_place_is_taken_a_new_kind_stays_out():
    families = Families(bits=hdc.DIMENSIONS, capacity=2)
    assert {name.split()[0] for name in families.regroup(prototypes())} == set(KINDS[:2])


def test_the_kernel_agrees_with_numpy(families):
    vector = transaction("bridge", 5, 5)
    centred = (hdc.unpack(vector) * 2.0 - 1) * 16 - families.centre
    axis = families.axes[2].astype(np.float64)
    cosine = centred @ axis / np.linalg.norm(centred) / np.linalg.norm(axis)
    assert families.nearest(vector) == ("bridge 0", pytest.approx(cosine, abs=0.002))
    with pytest.raises(ValueError, match="one packed vector"):
        families.nearest(vector[:16])


def test_twin_families_become_one(families):
    families.names[5], families.axes[5] = "twin", families.axes[0]
    families.axes[0, :2000] = 0
    assert len({place for place, _ in families.regroup(prototypes()).values()}) == len(KINDS)
