"""The kernels against plain oracles."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline.evm.facts.keys import address_key
from pipeline.learning.triage.baselines import MEMORY, Baselines
from pipeline.learning.triage.deployments import LOOK_BACK, deployed_by
from pipeline.learning.triage.ragged import first_match
from pipeline.learning.triage.rarity import Rarity
from tests.pipeline.learning.triage.cases import deployed


@given(st.binary(min_size=20, max_size=20), st.integers(0, 2**53))
@example(bytes(20), 3)
@example(b"\xff" * 20, 130)  # RLP changes form at 128
@example(b"\x01" * 20, 260)
@example(b"\x01" * 20, 2**16 + 2)
def test_deployed_addresses_agree_with_a_keccak_library(sender, nonce):
    sender = "0x" + sender.hex()
    keys = deployed_by(
        pa.chunked_array([["0x", sender]]), np.array([1]), np.array([nonce]), np.array([False])
    )
    expected = [deployed(sender, max(nonce - back, 0)) for back in range(LOOK_BACK)]
    assert keys.tolist() == [list(map(address_key, expected))]


@given(st.lists(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=30)))
def test_first_match_agrees_with_searching_each_row(rows):
    offsets = np.cumsum([0, *map(len, rows)])
    keys, wanted = np.array([pair for row in rows for pair in row], np.uint64).reshape(-1, 2).T
    expected = [
        next((start + at for at, (key, _) in enumerate(row) if key == sought), -1)
        for start, row in zip(offsets, rows, strict=False)
        for _, sought in row
    ]
    assert first_match(keys.copy(), wanted.copy(), offsets).tolist() == expected


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 170), st.booleans()), max_size=60))
def test_baselines_agree_with_the_statistics_of_earlier_rows(items):
    keys, values, learn = np.array(items, np.int64).reshape(-1, 3).T
    rows = np.arange(len(keys)) // 3
    usual = Baselines(8).observe(keys.astype(np.uint64), values * 1.0, rows, learn > 0)
    for at, key in enumerate(keys):
        earlier = values[(keys == key) & (rows < rows[at]) & (learn > 0)]
        expected = (len(earlier), earlier.mean(), earlier.var()) if len(earlier) else (0, 0, 0)
        assert [column[at] for column in usual] == pytest.approx(expected, rel=1e-4, abs=1e-3)


def test_a_busy_key_outlasts_a_flood_of_strangers_but_not_for_ever():
    table, busy = Baselines(6), np.full(3000, 7, np.uint64)
    assert table.count(busy, np.arange(3000))[-1] == MEMORY
    for flood, remembered in ((10_000, True), (100_000, False)):
        table.count(np.arange(flood, 2 * flood, dtype=np.uint64), np.arange(flood))
        assert (table.count(busy[:1], np.arange(1))[0] > 0) == remembered


@given(st.lists(st.integers(0, 60), max_size=80))
def test_rarity_agrees_with_counting(points):
    expected = [(n + 1) / sum(p >= own for p in points[: n + 1]) for n, own in enumerate(points)]
    assert Rarity().observe(np.array(points, float)).tolist() == expected
