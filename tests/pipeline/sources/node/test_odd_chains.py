"""Receipts that never existed and heights that have no block cost their neighbours nothing."""

import itertools

import pytest

from pipeline import Grimoire
from pipeline.core.config import load_config
from tests.pipeline.sources.node.following import follower, served, stored
from tests.pipeline.sources.node.provider import RpcError

ALL = {"from_block": 100, "to_block": 111}


@pytest.mark.parametrize("place", [5, 11])
def test_a_receipt_that_never_existed_keeps_its_block(tmp_path, provider, caplog, place):
    whole = served(provider.records)
    lost = provider.records[place]["receipts"].pop(1)["transactionHash"]
    grimoire = follower(tmp_path)
    assert grimoire.follow(provider.url, **ALL).gaps == ()
    assert stored(grimoire) == [(*row[:3], None) if row[2] == lost else row for row in whole]
    assert f"no receipt for {lost}" in caplog.text


def test_a_receipt_that_is_only_late_is_waited_for(tmp_path, provider):
    whole, looks = served(provider.records), itertools.count()
    late = provider.records[11]["receipts"].pop()

    def on_call(method, params, result):
        if params == [late["transactionHash"]] and next(looks) == 2:
            provider.records[11]["receipts"].append(late)
        return result

    provider.on_call = on_call
    grimoire = follower(tmp_path)
    grimoire.follow(provider.url, **ALL)
    assert stored(grimoire) == whole


@pytest.mark.parametrize("answer", ["null", "previous", "it was a null round", "nothing here"])
def test_skipped_heights_are_no_gap(tmp_path, provider, answer):
    skipped = (102, 107, 108, 110)
    kept = [r for r in provider.records if int(r["block"]["number"], 16) not in skipped]
    for below, record in itertools.pairwise(kept):
        record["block"]["parentHash"] = below["block"]["hash"]

    def on_call(method, params, result):
        if method != "eth_getBlockByNumber" or result or answer == "null":
            return result
        if answer == "previous":
            return ([None] + [r["block"] for r in kept if r["block"]["number"] < params[0]])[-1]
        raise RpcError(12, answer)

    provider.records, provider.on_call = kept, on_call
    grimoire = follower(tmp_path)
    reports = [grimoire.follow(provider.url, from_block=100, to_block=end) for end in (110, 111)]
    assert [(r.blocks, r.gaps, r.reorgs) for r in reports] == [(7, (), 0), (1, (), 0)]
    assert (stored(grimoire), grimoire.store.gaps()) == (served(kept), [])


def test_times_are_in_the_unit_of_the_chains_profile(tmp_path, provider):
    (tmp_path / "golem.toml").write_text('[[names.chains]]\nid = 1\ntime_unit = "ms"')
    provider.records[0]["block"]["timestamp"] = hex(90_500)
    grimoire = Grimoire(tmp_path / "store", config=load_config(tmp_path / "golem.toml"))
    grimoire.follow(provider.url, from_block=100, to_block=100)
    assert grimoire.store.sql("SELECT epoch(block_time) FROM blocks").rows == [(90,)]
