"""Checkpoints write what changed, and previews are for readers alone."""

import random

from tests.storage import rig


def state_files(store):
    return {path.name: path.stat().st_size for path in store.path.glob("shards/000/state/*")}


def test_an_unchanged_value_is_not_written_again(store, driver):
    idle = random.Random(1).randbytes(50_000)
    driver.writer.commit_state(checkpoint={"idle": idle, "busy": b"0"})
    first = state_files(store)
    for turn in (b"1", b"2", b"3"):
        driver.writer.commit_state(checkpoint={"idle": idle, "busy": turn})
        [size] = (size for name, size in state_files(store).items() if name not in first)
        assert size < 100
        assert store.checkpoint(0) == {"idle": idle, "busy": turn}


def test_any_series_of_checkpoints_reads_back_in_few_files(store, driver):
    chance = random.Random(2)
    values = [chance.randbytes(size) for size in (0, 10, 500, 500, 3000)]
    state = {}
    for _ in range(150):
        state[chance.choice("abcdefgh")] = chance.choice(values)
        if chance.random() < 0.1:
            del state[chance.choice(list(state))]
        driver.writer.commit_state(checkpoint=state)
        assert driver.writer.checkpoint() == state
        assert len(state_files(store)) <= 4


def test_a_preview_is_seen_by_readers_but_not_by_recovery(store, driver):
    driver.writer.commit_state(checkpoint={"learned": b"0", "other": b"x"})
    driver.feed(rig.block(1))
    driver.writer.commit_preview({"learned": b"2"})
    assert store.checkpoint(0) == {"learned": b"2", "other": b"x"}
    driver.close()
    with rig.Driver(store) as again:
        assert again.learned == [2]
        again.feed(rig.block(2))
        again.save()
    assert (store.checkpoint(0), len(state_files(store))) == ({"learned": b"4"}, 1)
