"""Where the follower starts and resumes, and the reorgs that a real node cannot be made to time."""

import itertools
import json

import pytest

from pipeline.core.errors import StoreError, UnavailableError, UsageError
from tests.pipeline.sources.exporters import chain
from tests.pipeline.sources.node.following import follower, running, served, stored

RECORDS = chain(12, 4)


def forked(height, blocks, seed=9):
    """The chain up to `height`, then other blocks."""
    kept, others = RECORDS[: height - 99], chain(blocks, 4, seed=seed, first_block=height + 1)
    others[0]["block"]["parentHash"] = kept[-1]["block"]["hash"]
    return kept + others


def test_the_same_command_resumes_and_another_range_fills_in(tmp_path, provider):
    grimoire = follower(tmp_path)
    spans = [(104, 106), (104, 108), (None, 109), (100, 111), (100, 111)]
    counts = [grimoire.follow(provider.url, from_block=a, to_block=b).blocks for a, b in spans]
    assert counts == [3, 2, 1, 6, 0]
    assert set(provider.fetched.values()) == {1}
    assert stored(grimoire) == served(RECORDS)


def test_it_goes_on_from_blocks_that_came_from_files(tmp_path, provider):
    grimoire = follower(tmp_path)
    grimoire.ingest_records(forked(103, 2))
    assert grimoire.follow(provider.url, to_block=111).reorgs == 1
    assert min(provider.fetched) == 104
    assert stored(grimoire) == served(RECORDS)


@pytest.mark.parametrize(
    ("kind", "first", "last"), [("warm", 108, 111), ("transactions", 100, 107), ("logs", 100, 107)]
)
def test_it_fetches_again_what_a_repair_lost(tmp_path, provider, kind, first, last):
    grimoire = follower(tmp_path)
    grimoire.follow(provider.url, from_block=100, to_block=107)
    grimoire.compact()
    grimoire.follow(provider.url, to_block=111)
    max(grimoire.store.path.glob(f"**/{kind}/**/*.*")).unlink()
    grimoire = follower(tmp_path)
    findings, span = grimoire.repair().findings, f"{first} to {last}"
    assert any(span in (found.lost or "") for found in findings)
    assert any(f"again, from {span}" in (found.rebuilt or "") for found in findings)
    assert grimoire.follow(provider.url, to_block=111).blocks == last + 1 - first
    assert stored(grimoire) == served(RECORDS)
    assert (grimoire.store.gaps(), grimoire.verify()) == ([], [])


def test_a_long_chain_is_followed_from_its_head_unless_told(tmp_path, provider):
    provider.records = chain(3, 4, first_block=20_000_000)
    grimoire = follower(tmp_path, confirmations=1)
    with pytest.raises(UsageError, match="--to needs --from"):
        grimoire.follow(provider.url, to_block=19_999_000)
    with running(grimoire, provider.url) as wait:
        wait(lambda report: report.blocks)
    assert stored(grimoire) == served(provider.records[1:2])


@pytest.mark.parametrize("blocks", [1, 4, 6], ids=["shorter", "as long", "longer"])
def test_a_reorg_while_stopped_is_walked_back(tmp_path, provider, blocks):
    grimoire = follower(tmp_path)
    grimoire.follow(provider.url, from_block=100, to_block=111)
    provider.records = forked(107, blocks)
    assert grimoire.follow(provider.url, to_block=107 + blocks).reorgs == 1
    assert stored(grimoire) == served(provider.records)


@pytest.mark.parametrize("after_calls", [2, 5, 8, 12, 20])
def test_a_reorg_in_the_middle_of_a_fetch_mixes_nothing(tmp_path, provider, after_calls):
    served_calls = itertools.count(1)

    def on_call(method, params, result):
        if next(served_calls) == 2 + after_calls:
            provider.records = forked(100, 11)
        return result

    provider.on_call = on_call
    grimoire = follower(tmp_path)
    assert grimoire.follow(provider.url, from_block=100, to_block=111).gaps == ()
    assert stored(grimoire) == served(forked(100, 11))


def test_a_lagging_node_retracts_nothing(tmp_path, provider, caplog):
    grimoire = follower(tmp_path)
    grimoire.follow(provider.url, from_block=100, to_block=111)
    provider.records = RECORDS[:6]
    assert grimoire.follow(provider.url, to_block=111).reorgs == 0
    assert "the node is at block 105, behind block 111" in caplog.text
    assert stored(grimoire) == served(RECORDS)


def test_a_reorg_deeper_than_it_remembers_changes_nothing(tmp_path, provider, monkeypatch):
    monkeypatch.setattr("pipeline.sources.node.progress.MAX_REORG_DEPTH", 3)
    grimoire = follower(tmp_path)
    grimoire.follow(provider.url, from_block=100, to_block=111)
    provider.records = forked(101, 12)
    with pytest.raises(UnavailableError, match="Nothing was changed"):
        grimoire.follow(provider.url, to_block=113)
    assert stored(grimoire) == served(RECORDS)


def test_nodes_that_disagree_end_the_run(tmp_path, provider):
    chains = [forked(110, 1), RECORDS]

    def on_call(method, params, result):
        if params == [hex(111), True]:
            chains.reverse()
        elif params == ["latest", False]:
            provider.records = chains[0]
            return chains[0][-1]["block"]
        return result

    provider.on_call = on_call
    with pytest.raises(UnavailableError, match="keeps changing its mind about block 111"):
        follower(tmp_path).follow(provider.url, from_block=110, to_block=111)


def test_a_second_follower_is_refused(tmp_path, provider):
    grimoire = follower(tmp_path)
    with running(grimoire, provider.url, from_block=111) as wait:
        wait(lambda report: report.blocks)
        with pytest.raises(UnavailableError, match="another follower"):
            grimoire.follow(provider.url, to_block=111)


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "is damaged"), ('{"version": 2}', "newer Golem")]
)
def test_a_progress_file_that_cannot_be_read_is_named(tmp_path, provider, text, cause):
    (tmp_path / "store/follow").mkdir(parents=True)
    (tmp_path / "store/follow/1-store.json").write_text(text)
    with pytest.raises(StoreError, match=cause):
        follower(tmp_path).follow(provider.url, to_block=111)


def test_a_crash_before_progress_is_saved_repeats_nothing(tmp_path, provider):
    grimoire, progress = follower(tmp_path), tmp_path / "store/follow/1-store.json"
    grimoire.follow(provider.url, from_block=100, to_block=103)
    earlier = progress.read_text()
    grimoire.follow(provider.url, to_block=108)
    progress.write_text(earlier)
    grimoire.follow(provider.url, to_block=111)
    assert stored(grimoire) == served(RECORDS)
    assert json.loads(progress.read_text())["done"] == [[100, 111]]


@pytest.mark.parametrize(
    "flags", [("--from", 5, "--to", 4), ("--from", -1), ("--rps", 0), ("--confirmations", -1)]
)
def test_wrong_flags_are_wrong_usage(golem, provider, flags):
    assert golem("follow", "--rpc", provider.url, *flags).exit_code == 2
    assert provider.requests == []
