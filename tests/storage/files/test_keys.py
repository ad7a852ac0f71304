import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storage import DamageError
from storage.files import keys
from storage.files.checked import CheckedFile, write_checked
from storage.files.disk import Disk
from storage.types.ranges import Ranges

members = st.sets(st.integers(0, 30))


def ranges_of(values):
    return Ranges.of(np.array(list(values), np.int64))


@given(members, members)
def test_ranges_behave_as_sets(left, right):
    a, b = ranges_of(left), ranges_of(right)
    for ranges, expected in ((a | b, left | right), (a & b, left & right), (a - b, left - right)):
        assert ranges.pairs() == ranges_of(expected).pairs()
        assert len(ranges) == len(expected)
        assert set(np.flatnonzero(ranges.holds(np.arange(32)))) == expected
    starts = np.arange(30)
    assert a.covers(starts, starts + 2).tolist() == [{n, n + 1, n + 2} <= left for n in range(30)]


def test_keys_are_fixed_and_spread_hashes_that_count_up():
    hashes = pa.array([f"0x{n:064x}" for n in range(50_000)] + [f"0x{n:x<64}" for n in range(1, 9)])
    made = keys.hash_keys(hashes)
    assert len(set(made.tolist())) == len(hashes)
    assert np.bincount((made >> np.uint64(60)).astype(int)).min() > 2000
    assert keys.hash_keys(hashes[1:2]).tolist() == [made[1]] == [6265599869090055624]


@given(st.lists(st.lists(st.sampled_from([0, 1, 5, 2**63, 2**64 - 1]), max_size=6), max_size=4))
def test_merged_runs_find_what_a_list_does(groups):
    pairs = list(enumerate(key for group in groups for key in group))
    numbers, runs = iter(range(len(pairs))), []
    for group in groups:
        seqs = np.array([next(numbers) for _ in group], np.int64)
        runs.append(keys.KeyRun(keys.sort_pairs([keys.pairs_of(np.array(group, np.uint64), seqs)])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "_MERGE_PAIRS", 3)
        merged = b"".join(keys.merge_runs(runs, Ranges()))
    wanted = [2**64 - 1, 4, 0, 5, 0]
    expected = sorted(
        (n, seq) for n, key in enumerate(wanted) for seq, held in pairs if held == key
    )
    for searched in (runs, [keys.KeyRun(np.frombuffer(merged, np.uint64).reshape(-1, 2))]):
        found = keys.lookup(searched, np.array(wanted, np.uint64))
        assert sorted(zip(*found, strict=True)) == expected


@pytest.mark.parametrize("victim", [0, 1023, 1024, 2500, 3750, 4999])
def test_a_search_of_a_damaged_run_is_right_or_raises(tmp_path, victim):
    stored = np.arange(5000, dtype=np.uint64) * np.uint64(2**50)
    path = tmp_path / "run.keys"
    checksum = write_checked(Disk(), path, [keys.pairs_of(stored, np.arange(5000)).tobytes()])
    data = bytearray(path.read_bytes())
    data[16 * victim + 7] ^= 0x40
    path.write_bytes(data)
    run, refused = keys.KeyFile(CheckedFile(path, checksum)), []
    for seq in [victim, *range(0, 5000, 97)]:
        try:
            assert run.lookup(stored[seq : seq + 1])[1].tolist() == [seq]
        except DamageError:
            refused.append(seq)
    assert victim in refused
    assert len(refused) < 50
