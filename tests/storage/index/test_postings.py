import numpy as np
import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from storage.index.postings import Postings

KEYS = [0, 1, 5, 2**63, 2**64 - 1]
LISTS = st.lists(st.lists(st.sampled_from(KEYS), unique=True), max_size=40)


@settings(max_examples=60)
@given(LISTS, st.integers(0, 6), st.integers(1, 9))
@example([[5]] * 255, 2, 100)  # counts at the edge of eight bits
@example([[1, 5]] * 256, 2, 100)
def test_postings_agree_with_reading_the_lists(lists, quota, every):
    postings = Postings.of(pa.array(lists, pa.list_(pa.uint64())))
    asked = np.array([*KEYS, 7], np.uint64)
    owners = [[n for n, own in enumerate(lists) if key in own] for key in asked.tolist()]
    slots = postings.find(asked)
    assert postings.counts(slots).tolist() == [len(own) for own in owners]
    assert postings.owners_of(slots).tolist() == [n for own in owners for n in own]
    assert postings.keys_of(np.arange(len(lists))[::-1]).to_pylist() == lists[::-1]
    assert postings.sums(np.ones(len(postings.keys))).tolist() == [len(own) for own in lists]

    newest = [[n for n in reversed(own) if n % every == 0][:quota] for own in owners]
    found, taken = postings.newest(asked, np.full(6, quota), lambda rows: rows % every == 0)
    assert sorted(found.tolist()) == sorted(n for own in newest for n in own)
    assert taken.tolist() == [len(own) for own in newest]


def test_newest_reads_no_more_of_a_long_list_than_it_needs():
    postings, read = Postings.of(pa.array(np.zeros(100_000, np.uint64))), []

    def allowed(rows):
        read.append(len(rows))
        return rows % 10 == 0

    found, _ = postings.newest(np.zeros(1, np.uint64), np.array([3]), allowed)
    assert sorted(found.tolist()) == [99_970, 99_980, 99_990]
    assert sum(read) < 70
