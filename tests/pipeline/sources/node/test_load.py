"""A node in trouble costs at most twice the requests of a healthy one."""

import itertools
import time
from contextlib import closing

import pytest

from tests.pipeline.sources.exporters import chain
from tests.pipeline.sources.node.following import follower, running, served, stored
from tests.pipeline.sources.node.provider import Http, Provider, RpcError, error_reply

RECORDS = chain(60, 12)
RECEIPTS, RECEIPT = "eth_getBlockReceipts", "eth_getTransactionReceipt"
WORDINGS = [(-32005, "limit exceeded"), (-32012, "credits limited to 6000/sec"), (7, "easy now")]


def cost(folder, **faults):
    """Requests and calls."""
    with closing(Provider(RECORDS)) as node:
        vars(node).update(faults)
        grimoire = follower(folder, tokens=False, backoff_seconds=0.05)
        assert grimoire.follow(node.url, from_block=100, to_block=159).gaps == ()
        assert stored(grimoire) == served(RECORDS)
        return len(node.requests), node.calls.total()


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return cost(tmp_path_factory.mktemp("healthy"))


def throttle(error, shape):
    """Answers 40 calls, and then none for a tenth of a second."""
    left, opens = 40, 0.0

    def on_batch(replies):
        nonlocal left, opens
        if left <= 0 and time.monotonic() >= opens:
            left = 40
        allowed = max(left, 0)
        if allowed:
            left, opens = left - len(replies), time.monotonic() + 0.1
        if shape == "each call":
            refusals = [error_reply(*error) | {"id": reply["id"]} for reply in replies]
            return replies[:allowed] + refusals[allowed:]
        return replies if allowed else Http(shape, error_reply(*error))

    return on_batch


@pytest.mark.parametrize("shape", ["each call", 200, 503])
@pytest.mark.parametrize("error", WORDINGS, ids=lambda error: error[1])
def test_a_throttle_in_any_words(tmp_path, healthy, caplog, error, shape):
    requests, calls = cost(tmp_path, on_batch=throttle(error, shape))
    assert requests <= 2 * healthy[0]
    assert calls <= 2 * healthy[1]
    assert "slowing down" in caplog.text


def failing(when, *error):
    def on_call(method, params, result):
        if method == RECEIPTS and when(params[0]):
            raise RpcError(*error)
        return result

    return on_call


@pytest.mark.parametrize("times", [8, 20])
def test_time_outs_do_not_turn_block_receipts_off(tmp_path, healthy, times):
    count = itertools.count()
    fault = failing(lambda _: next(count) < times, -32002, "request timed out")
    requests, calls = cost(tmp_path, on_call=fault)
    assert requests <= 2 * healthy[0]
    assert calls <= 2 * healthy[1]


@pytest.mark.parametrize("error", [(-32602, "hex number > 64 bits"), (-32000, "eh?")])
def test_a_node_that_takes_only_a_number(tmp_path, healthy, caplog, error):
    requests, calls = cost(tmp_path, on_call=failing(lambda name: len(name) == 66, *error))
    assert requests <= 2 * healthy[0]
    assert calls <= 2 * healthy[1]
    assert "by block number" in caplog.text


def test_block_receipts_are_probed_again(tmp_path, provider, caplog):
    provider.records = RECORDS[:4]
    provider.on_call = failing(lambda _: True, -32601, "no such method")
    with running(follower(tmp_path, tokens=False), provider.url, from_block=100) as wait:
        wait(lambda report: report.blocks == 4)
        assert "fetching single receipts" in caplog.text
        singles, provider.on_call = provider.calls[RECEIPT], failing(lambda _: False)
        time.sleep(0.1)
        provider.records = RECORDS[:12]
        wait(lambda report: report.blocks == 12)
    assert provider.calls[RECEIPT] == singles
