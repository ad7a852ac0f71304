"""Several nodes: one stands in for another only if they agree on the chain."""

from contextlib import closing

import pytest

from pipeline.core.errors import UnavailableError
from tests.pipeline.sources.node.following import follower, running, served, stored
from tests.pipeline.sources.node.provider import KEY, Http, Provider, RpcError, error_reply
from tests.pipeline.sources.node.test_follower import RECORDS, forked


@pytest.fixture
def spare():
    with closing(Provider(RECORDS)) as server:
        yield server


@pytest.mark.parametrize("reply", [Http(503), Http(401), Http(429, headers={"Retry-After": 900})])
def test_a_spare_stands_in(tmp_path, provider, spare, reply):
    provider.on_batch = lambda replies: reply if len(provider.requests) > 6 else replies
    grimoire = follower(tmp_path)
    assert grimoire.follow([provider.url, spare.url], from_block=100, to_block=111).gaps == ()
    assert stored(grimoire) == served(RECORDS)


def test_it_returns_to_the_first(tmp_path, provider, spare, caplog):
    provider.on_batch, spare.records = lambda _: Http(503), RECORDS[:6]
    with running(follower(tmp_path), [provider.url, spare.url], from_block=100) as wait:
        wait(lambda report: report.blocks == 6)
        provider.on_batch = lambda replies: replies
        wait(lambda report: report.blocks == 12)
    assert "from node 2 to node 1" in caplog.text


def test_a_block_that_one_lacks_comes_from_another(tmp_path, provider, spare):
    def on_call(method, params, result):
        if params == [hex(105), True]:
            raise RpcError(4444, "pruned")
        return result

    provider.on_call = on_call
    report = follower(tmp_path).follow([provider.url, spare.url], from_block=100, to_block=111)
    assert (report.blocks, report.gaps) == (12, ())


@pytest.mark.parametrize(
    "records",
    [forked(105, 6), RECORDS[:4], [record | {"chain_id": 5} for record in RECORDS]],
    ids=["forked", "lagging", "another chain"],
)
def test_a_node_that_disagrees_is_not_used(tmp_path, provider, spare, records):
    grimoire = follower(tmp_path, patience_seconds=0.3)
    grimoire.follow(provider.url, from_block=100, to_block=108)
    spare.records, asked = records, len(provider.requests)
    provider.on_batch = lambda replies: Http(503) if provider.requests[asked + 1 :] else replies
    with pytest.raises(UnavailableError, match="has not answered"):
        grimoire.follow([provider.url, spare.url], to_block=111)
    assert (stored(grimoire), spare.fetched) == (served(RECORDS[:9]), {})


def test_a_forked_spare_is_not_believed_at_a_start(tmp_path, provider, spare):
    grimoire = follower(tmp_path)
    grimoire.follow(provider.url, from_block=100, to_block=108)
    provider.on_batch, spare.records = lambda _: Http(503), forked(105, 6)
    with pytest.raises(UnavailableError, match="Nothing was changed"):
        grimoire.follow([provider.url, spare.url], to_block=111)
    assert stored(grimoire) == served(RECORDS[:9])


@pytest.mark.parametrize("is_real", [False, True])
def test_a_reorg_needs_the_other_nodes_consent(tmp_path, provider, spare, is_real):
    grimoire = follower(tmp_path)
    grimoire.follow(provider.url, from_block=100, to_block=108)
    provider.records = forked(105, 6)
    spare.records = provider.records if is_real else RECORDS
    assert grimoire.follow([provider.url, spare.url], to_block=111).reorgs == is_real
    assert stored(grimoire) == served(spare.records)


@pytest.mark.parametrize("form", ["flags", "one variable", "two variables"])
def test_every_form_masks_the_keys(golem, provider, spare, form):
    provider.on_batch = lambda _: Http(500, error_reply(1, f"{KEY} and s3cr3t are bad"))
    first, second = provider.url, f"{spare.url}/s3cr3t"
    env = {
        "flags": {},
        "one variable": {"GOLEM_RPC_URL": f"{first},{second}"},
        "two variables": {"GOLEM_RPC_URL": first, "GOLEM_RPC_FALLBACK_URLS": second},
    }[form] | {"GOLEM_RPC_RETRIES": "0"}
    flags = ["--rpc", first, "--rpc", second] if form == "flags" else []
    result = golem("follow", *flags, "--from", 100, "--to", 111, env=env)
    assert result.exit_code == 0
    assert "from node 1 to node 2" in result.stderr
    shown = result.output + golem("config", "show", env=env).output
    assert KEY not in shown
    assert "s3cr3t" not in shown
