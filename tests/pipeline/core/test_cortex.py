import fcntl
import itertools
import subprocess
import sys
import time

import pytest

from pipeline.core import (
    BehavioralPhase,
    CorticalState,
    PadVector,
    PlutchikEmotion,
    read_cortex,
)
from pipeline.core.errors import UsageError

WRITER = """
import itertools, sys
from pipeline.core import CorticalState
cortex = CorticalState(sys.argv[1])
for n in itertools.count(1):
    if sys.argv[2] == "a":
        cortex.write_creative(n % 256, n, n * (2**32 + 1))
    else:
        cortex.write_derived(n)
"""


def test_each_group_is_written_without_undoing_the_others(tmp_path):
    assert read_cortex(tmp_path) is None
    CorticalState(tmp_path).write_affect(0.5, -3, 0.25)
    CorticalState(tmp_path).write_prediction(0.75, trend=-1, categories=[0.5], pending=7)
    CorticalState(tmp_path).write_mortality(0.5, 0.75, 1)
    CorticalState(tmp_path).write_engine(regime="é" * 100, active_count=3)
    state = read_cortex(tmp_path)
    assert (state.pad, state.primary_emotion) == ((0.5, -1, 0.25), PlutchikEmotion.TRUST)
    assert (state.accuracy_trend, state.pending_predictions, state.active_count) == (-1, 7, 3)
    assert state.category_accuracies == (0.5, *[0] * 15)
    assert state.behavioral_phase is BehavioralPhase.CONSERVATION
    assert state.regime == "é" * 31
    assert (tmp_path / "runtime/cortex").stat().st_size == 256


def test_a_reader_never_sees_half_a_write_of_two_other_processes(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, w]) for w in "ab"]
    seen, deadline = [], time.monotonic() + 60
    try:
        while len(seen) < 200:
            assert time.monotonic() < deadline
            state = read_cortex(tmp_path)
            if state and state.compounding_momentum and state not in seen[-1:]:
                seen.append(state)
    finally:
        for writer in writers:
            writer.kill()
            writer.wait()
    assert all(s.last_novel_prediction_tick == s.fragments_captured * (2**32 + 1) for s in seen)
    for earlier, later in itertools.pairwise(seen):
        assert earlier.fragments_captured <= later.fragments_captured
        assert earlier.compounding_momentum <= later.compounding_momentum


def test_a_stuck_writer_stops_nobody(tmp_path):
    cortex = CorticalState(tmp_path)
    cortex.write_derived(1)
    with (tmp_path / "runtime/cortex").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        cortex.write_derived(2)
        assert read_cortex(tmp_path).compounding_momentum == 1
    cortex.write_affect(1, 1, 1)
    assert read_cortex(tmp_path).compounding_momentum == 2


def test_a_damaged_block_is_not_believed_and_starts_afresh(tmp_path):
    CorticalState(tmp_path).write_derived(1)
    path = tmp_path / "runtime/cortex"
    path.write_bytes(path.read_bytes()[:50] + b"\1" + path.read_bytes()[51:])
    assert read_cortex(tmp_path) is None
    CorticalState(tmp_path).write_derived(2)
    assert read_cortex(tmp_path).compounding_momentum == 2


@pytest.mark.parametrize(
    "write",
    [
        lambda cortex: cortex.write_affect(float("nan"), 0, 0),
        lambda cortex: cortex.write_creative(256, 0, 0),
        lambda cortex: cortex.write_prediction(1, categories=[0] * 17),
    ],
)
def test_a_value_that_does_not_fit_is_refused(tmp_path, write):
    with pytest.raises(UsageError, match="cannot hold"):
        write(CorticalState(tmp_path))
    assert read_cortex(tmp_path) is None


def test_emotions_by_octant():
    octants = [PadVector(*signs) for signs in itertools.product((1, -1), repeat=3)]
    names = " ".join(PlutchikEmotion.from_pad(pad).name.lower() for pad in [*octants, PadVector()])
    assert names == "joy surprise trust anticipation anger fear disgust sadness anticipation"


def test_phases_by_vitality():
    vitalities = [1, 0.7, 0.69, 0.5, 0.3, 0.1, 0.09]
    assert [BehavioralPhase.from_vitality(v) for v in vitalities] == [0, 0, 1, 1, 2, 3, 4]
    assert BehavioralPhase(200) is BehavioralPhase.TERMINAL
