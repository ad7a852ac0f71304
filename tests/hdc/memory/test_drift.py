import numpy as np
import pytest

from hdc.memory import DriftSentinel, Window

FIELDS = 9


def window(rng, *, blocks=12, rows_a_block=10, shifted=0, bursts=False):
    """Rows of nine fields with Zipf values. A burst fills half a block with one row."""
    values = np.minimum(rng.zipf(1.5, (blocks, rows_a_block, FIELDS)), 50)
    values[..., :shifted] += 100
    if bursts:
        values[:, : rows_a_block // 2] = rng.integers(200, 900, (blocks, 1, FIELDS))
    features = (values + 1000 * np.arange(FIELDS)).astype(np.uint64).ravel()
    groups = np.repeat(np.arange(blocks), rows_a_block)
    return Window.of(features, np.arange(len(groups) + 1) * FIELDS, groups)


@pytest.mark.parametrize(
    "shape", [{"rows_a_block": 3}, {"rows_a_block": 25}, {"rows_a_block": 20, "bursts": True}]
)
def test_sampling_noise_is_not_drift_even_with_no_bar_on_the_distance(shape):
    rng, sentinel = np.random.default_rng(0), DriftSentinel(warning_distance=0, critical_distance=0)
    severities = [sentinel.observe(window(rng, **shape)) for _ in range(301)][1:]
    assert np.mean([report.severity == "critical" for report in severities]) <= 0.025
    assert np.mean([report.severity == "healthy" for report in severities]) >= 0.9


def test_a_shift_is_critical_once_and_names_what_moved():
    rng, sentinel = np.random.default_rng(1), DriftSentinel()
    first, calm, shift, after = (sentinel.observe(window(rng, shifted=s)) for s in (0, 0, 3, 3))
    assert first is None
    assert (calm.severity, calm.trend, calm.moved) == ("healthy", None, [])
    assert (shift.severity, shift.rows) == ("critical", 120)
    assert {feature // 1000 for feature, _, _ in shift.moved} <= {0, 1, 2}
    assert all(min(before, now) == 0 for _, before, now in shift.moved)
    assert after.severity == "healthy"
    assert shift.trend > 0.2 > -0.2 > after.trend


def test_a_sure_but_small_shift_is_not_critical():
    rng, sentinel = np.random.default_rng(2), DriftSentinel(critical_distance=0.6)
    sentinel.observe(window(rng))
    report = sentinel.observe(window(rng, shifted=1))
    assert (report.severity, report.p_value < 0.01) == ("warning", True)


def test_thin_windows_wait_until_they_add_up():
    rng, sentinel = np.random.default_rng(3), DriftSentinel()
    sentinel.observe(window(rng))
    reports = [sentinel.observe(window(rng, blocks=2, rows_a_block=50)) for _ in range(3)]
    assert [report and report.rows for report in reports] == [None, None, 300]


def test_rows_need_a_group_each():
    with pytest.raises(ValueError, match="a group each"):
        Window.of(np.arange(4, dtype=np.uint64), np.arange(5), np.arange(3))
