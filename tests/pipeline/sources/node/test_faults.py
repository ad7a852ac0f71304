"""Each way in which providers fail: the blocks arrive whole, or the gap is shown."""

import itertools
import socket
import time
from email.utils import formatdate

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.config.rpc import RpcConfig
from pipeline.core.config.store import StoreConfig
from pipeline.core.errors import UnavailableError, UsageError
from pipeline.runtime.engine import stores
from storage.bucket.publisher import Pace
from tests.pipeline.sources.exporters import chain
from tests.pipeline.sources.node.following import QUICK, follower, running, served, stored
from tests.pipeline.sources.node.provider import KEY, Http, RpcError, error_reply
from tests.storage.bucket.rig import FaultyBucket

RECORDS = chain(12, 4)
VICTIM = RECORDS[5]  # block 105
BLOCK, RECEIPTS, RECEIPT = (
    "eth_getBlockByNumber",
    "eth_getBlockReceipts",
    "eth_getTransactionReceipt",
)
OTHER_HASH = "0x" + "ab" * 32


def refuse(code, message):
    def lie(_):
        raise RpcError(code, message)

    return lie


def about_victim(params):
    if params == [VICTIM["block"]["number"]]:
        return True
    names = [VICTIM["block"]["hash"], *(r["transactionHash"] for r in VICTIM["receipts"])]
    return params == [VICTIM["block"]["number"], True] or any(name in params for name in names)


def lying(lies, *, times=None, only_victim=True):
    """Apply each method's lie, the first `times` times or always."""
    counts = {method: itertools.count() for method in lies}

    def on_call(method, params, result):
        applies = method in lies and (about_victim(params) or not only_victim)
        if applies and (times is None or next(counts[method]) < times):
            return lies[method](result)
        return result

    return on_call


def each_receipt(change):
    return {RECEIPTS: lambda receipts: [change(r) for r in receipts], RECEIPT: change}


def each_log(**changes):
    return each_receipt(lambda r: r | {"logs": [log | changes for log in r["logs"]]})


def follow(tmp_path, provider, **settings):
    grimoire = follower(tmp_path, **settings)
    return grimoire, grimoire.follow(provider.url, from_block=100, to_block=111)


def assert_whole(grimoire, result):
    assert (result.blocks, result.gaps, result.reorgs) == (12, (), 0)
    assert stored(grimoire) == served(RECORDS)


def over(size, reply):
    return lambda replies: reply if len(replies) > size else replies


def capped(replies):
    """Geth answers until its size cap, then gives an error for each call."""
    return [
        r if at < 1 else error_reply(-32003, "response too large") | {"id": r["id"]}
        for at, r in enumerate(replies)
    ]


BATCH_FAULTS = {
    "out of order": lambda replies: replies[::-1],
    "ids as text": lambda replies: [reply | {"id": str(reply["id"])} for reply in replies],
    "short": lambda replies: replies[:2],
    "one error object, -32000": over(2, Http(body=error_reply(-32000, "batch limit 2 exceeded"))),
    "one error object, -32600": over(2, Http(body=error_reply(-32600, "invalid request"))),
    "an error in an array": over(2, Http(body=[error_reply(-32600, "too many")])),
    "a cap on the reply's size": capped,
    "HTTP 413": over(3, Http(413)),
    "no batches at all": over(1, Http(403, b"<html>Batches are for paid plans</html>")),
}


@pytest.mark.parametrize("fault", BATCH_FAULTS)
def test_batches_adapt_to_the_node(tmp_path, provider, fault):
    provider.on_batch = BATCH_FAULTS[fault]
    assert_whole(*follow(tmp_path, provider, concurrency=1, retries=0, tokens=False))
    sizes = [size for _, size in provider.requests]
    assert 1 <= sum(size > 4 for size in sizes) <= 3


HICCUPS = {
    "HTTP 429": Http(429, f"too many requests for /v2/{KEY}".encode()),
    "HTTP 502": Http(502, b"<html>Bad gateway</html>"),
    "a limit as an error": Http(body=error_reply(-32005, "rate limit exceeded")),
    "not JSON": Http(body=b"\xff<html>"),
    "a cut-off body": Http(body=b'[{"id": 1, "resu', headers={"Content-Length": 500}),
    "a dropped connection": Http(0, 0),
}


@pytest.mark.parametrize("fault", HICCUPS)
def test_a_node_that_fails_one_request_in_five(tmp_path, provider, fault):
    count = itertools.count()
    provider.on_batch = lambda replies: replies if next(count) % 5 else HICCUPS[fault]
    assert_whole(*follow(tmp_path, provider, retries=12, backoff_seconds=0.001))


def test_a_request_that_times_out_is_asked_again(tmp_path, provider):
    count = itertools.count()
    provider.on_batch = lambda replies: Http(0, 2) if next(count) == 3 else replies
    assert_whole(*follow(tmp_path, provider, timeout_seconds=1, retries=8))


RECEIPT_FAULTS = {
    "no such method": refuse(-32601, "the method does not exist"),
    "no such method, in other words": refuse(-32001, "resource not found"),
    "a block too large": refuse(-32003, "response too large"),
    "the last is left out": lambda receipts: receipts[:-1],
    "an empty list": lambda receipts: [],
    "reversed, with a stranger": lambda r: [*r[::-1], r[0] | {"transactionHash": OTHER_HASH}],
}


@pytest.mark.parametrize("fault", RECEIPT_FAULTS)
def test_single_receipts_make_up_for_block_receipts(tmp_path, provider, fault):
    provider.on_call = lying({RECEIPTS: RECEIPT_FAULTS[fault]}, only_victim=False)
    assert_whole(*follow(tmp_path, provider, retries=0))
    assert (provider.calls[RECEIPTS] < 12) == fault.startswith("no such")
    assert provider.calls[RECEIPT] == {
        "the last is left out": 12,
        "reversed, with a stranger": 0,
    }.get(fault, len(served(RECORDS)))


def test_a_log_that_points_to_an_index_the_block_lacks_stays_with_its_receipt(tmp_path, provider):
    provider.on_call = lying(each_log(transactionIndex="0x99"))
    assert_whole(*follow(tmp_path, provider))


def test_only_ordinary_methods_are_needed(tmp_path, provider):
    assert_whole(*follow(tmp_path, provider))
    refused = {"debug_traceBlockByHash", "trace_block", "eth_call"}
    assert set(provider.calls) == {"eth_chainId", BLOCK, RECEIPTS, *refused}
    assert set(provider.fetched.values()) == {1}


BLOCK_FAULTS = {
    "gave null for the block": {BLOCK: lambda _: None},
    "gave null for a receipt": {RECEIPTS: lambda _: None, RECEIPT: lambda _: None},
    "gave null": {RECEIPTS: lambda _: [], RECEIPT: lambda _: None},
    "receipts of another block": each_receipt(lambda r: r | {"blockHash": OTHER_HASH}),
    "logs that are not its own": each_log(transactionHash=OTHER_HASH),
    "gave block 104 for block 105": {BLOCK: lambda _: RECORDS[4]["block"]},
    "Expected `object`, got `str`": {BLOCK: lambda b: b | {"transactions": [OTHER_HASH]}},
    "error -32000: no header for ***": {BLOCK: refuse(-32000, f"no header for {KEY}")},
    "error 4444": {BLOCK: refuse(4444, "pruned history unavailable")},
    "address is not 0x hex": each_log(address="nowhere"),
    "its parent hash is not": {BLOCK: lambda block: block | {"parentHash": OTHER_HASH}},
}


@pytest.mark.parametrize("cause", list(BLOCK_FAULTS)[:6])
def test_a_passing_fault_is_retried(tmp_path, provider, caplog, cause):
    provider.on_call = lying(BLOCK_FAULTS[cause], times=2)
    assert_whole(*follow(tmp_path, provider))
    assert "set aside" not in caplog.text


@pytest.mark.parametrize("cause", BLOCK_FAULTS)
def test_a_lasting_fault_is_a_visible_gap_that_the_next_run_fills(tmp_path, provider, cause):
    provider.on_call = lying(BLOCK_FAULTS[cause])
    grimoire, result = follow(tmp_path, provider, retries=1)
    assert result.gaps == ((105, 105),)
    assert stored(grimoire) == served([record for record in RECORDS if record is not VICTIM])
    (gap,) = grimoire.store.sql("SELECT first_block, last_block, cause FROM gaps").rows
    assert gap[:2] == (105, 105)
    assert cause in gap[2]

    provider.on_call = lying({})
    grimoire, result = follow(tmp_path, provider)
    assert (result.blocks, result.gaps, grimoire.store.gaps()) == (1, (), [])
    assert stored(grimoire) == served(RECORDS)


def test_a_gap_is_tried_again_while_following(tmp_path, provider):
    provider.on_call = lying({BLOCK: lambda _: None})
    grimoire = follower(tmp_path)
    with running(grimoire, provider.url, from_block=100) as wait:
        wait(lambda report: report.gaps and report.last_block == 111)
        provider.on_call = lying({})
        wait(lambda report: not report.gaps)
    assert stored(grimoire) == served(RECORDS)


def test_a_node_with_no_history_ends_the_run(tmp_path, provider):
    provider.records[-1]["block"]["number"] = hex(1_000_000)
    provider.on_call = lambda method, params, result: result or refuse(4444, "pruned")(result)
    with pytest.raises(UnavailableError, match=r"give 2\d\d blocks in a row.*pruned.*later --from"):
        follower(tmp_path).follow(provider.url, from_block=200)


def test_an_outage_is_waited_out_and_makes_no_gap(tmp_path, provider, caplog):
    count = itertools.count()

    def on_batch(replies):
        is_down = next(count) >= 3 and "waiting for the node" not in caplog.text
        return Http(503) if is_down else replies

    provider.on_batch = on_batch
    assert_whole(*follow(tmp_path, provider, retries=1))
    assert "waiting for the node: HTTP 503" in caplog.text
    assert "set aside" not in caplog.text


def test_an_outage_that_lasts_ends_the_run(tmp_path, provider):
    count = itertools.count()
    provider.on_batch = lambda replies: Http(503) if next(count) >= 2 else replies
    with pytest.raises(UnavailableError, match="again to resume"):
        follow(tmp_path, provider, retries=0, patience_seconds=0.1)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(tmp_path, provider, as_date):
    def on_batch(replies):
        header = formatdate(time.time() + 2, usegmt=True) if as_date else "1"
        return (
            Http(429, headers={"Retry-After": header}) if len(provider.requests) == 2 else replies
        )

    provider.on_batch = on_batch
    assert_whole(*follow(tmp_path, provider))
    assert provider.requests[2][0] - provider.requests[1][0] >= 0.99


def test_rps_counts_each_call_of_a_batch(tmp_path, provider):
    started = time.monotonic()
    assert_whole(*follow(tmp_path, provider, rps=25))
    calls = 0
    for arrived, size in provider.requests:
        assert calls <= 25 * (arrived - started)
        calls += size
    assert calls > 25


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Http(401, error_reply(-32002, f"key {KEY.upper()} is unknown")), "refused access"),
        (Http(429, headers={"Retry-After": 86400}), "left alone for 86,400 s"),
        (Http(500, error_reply(1, f"at http://127.0.0.1/v2/{KEY}\x1b[2J")), "cannot reach"),
        (Http(301, headers={"Location": f"/{KEY}/"}), "a redirect"),
    ],
)
def test_a_refusal_is_one_line_without_the_url(golem, provider, tmp_path, reply, message):
    provider.on_batch = lambda _: reply
    env = {"GOLEM_RPC_URL": provider.url, "GOLEM_RPC_RETRIES": "0"}
    result = golem("follow", env=env)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    assert not any(text in result.stderr.lower() for text in (KEY, "127.0.0.1", "\x1b"))
    assert not (tmp_path / "store").exists()


def test_the_url_is_neither_printed_nor_stored(golem, provider, tmp_path):
    provider.on_call = lying({BLOCK: refuse(-32000, f"bad request to {provider.url}")})
    env = {"GOLEM_RPC_URL": provider.url, "GOLEM_RPC_RETRIES": "0"}
    result = golem("follow", "--from", 100, "--to", 111, env=env)
    assert result.exit_code == 3
    assert "Blocks set aside: 105" in result.stderr
    shown = golem("sql", "SELECT * FROM gaps").stdout + result.output
    assert shown.count("bad request to ***") == 3
    files = [path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in (shown.encode(), *files))


def test_a_start_beyond_the_head_says_what_it_waits_for(tmp_path, provider, caplog):
    with running(follower(tmp_path), provider.url, from_block=500) as wait:
        wait(lambda _: caplog.messages)
    assert caplog.messages == ["waiting for block 500; the node is at 111"]


def test_a_closed_port_and_a_wrong_url_are_named(tmp_path):
    grimoire = follower(tmp_path)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match=r"^cannot reach the node: connection refused$"):
            grimoire.follow(f"http://127.0.0.1:{reserved.getsockname()[1]}/{KEY}")
    for url in (f"wss://127.0.0.1/{KEY}", KEY, f"http://[{KEY}"):
        with pytest.raises(UsageError, match=r"^the node's URL must start with http"):
            grimoire.follow(url)
    with pytest.raises(UsageError, match="GOLEM_RPC_URL"):
        grimoire.follow()


def test_past_the_bound_it_waits_for_the_bucket_and_can_be_stopped(
    tmp_path, provider, monkeypatch, caplog
):
    monkeypatch.setattr(stores, "Pace", lambda *_: Pace(3600, unsent_bytes=1))
    monkeypatch.setattr(stores, "Bucket", FaultyBucket)
    config = GolemConfig(
        rpc=RpcConfig(**QUICK), store=StoreConfig(bucket=(tmp_path / "b").as_uri())
    )
    grimoire = Grimoire(tmp_path / "store", config=config)
    grimoire.follow(provider.url, from_block=100, to_block=100)
    grimoire.store.bucket.down()
    for waits in (1, 2):
        with running(grimoire, provider.url) as wait:
            wait(lambda _: caplog.text.count("waiting for the bucket") == waits)  # noqa: B023
            if waits == 2:
                grimoire.store.bucket.up()
                wait(lambda report: report.last_block == 111)
    assert stored(Grimoire(tmp_path / "reader", config=config)) == served(RECORDS)
