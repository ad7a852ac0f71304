"""Traces and tokens from a node that misbehaves."""

import threading
import time

import eth_abi
import pytest

from pipeline.evm.events import topic
from pipeline.interfaces.verbs.follow import StoreSink
from pipeline.sources.node.lane import Trust
from pipeline.sources.node.tokens import token_of
from storage.types.batch import RecordKind
from storage.types.values import Token
from tests.pipeline.sources.exporters import chain
from tests.pipeline.sources.node.following import follower, running, served, stored
from tests.pipeline.sources.node.provider import Http, Provider, RpcError

DEBUG, PARITY = "debug_traceBlockByHash", "trace_block"
TOKEN = "0x" + "ab" * 20
ALL = {"from_block": 100, "to_block": 105}
PATIENT = {"extras_wait_seconds": 60}


class Node(Provider):
    """Blocks 100 to 105, in each of which one token moves."""

    def __init__(self):
        super().__init__(chain(6, 3))
        for record in self.records:
            logs = [log for receipt in record["receipts"] for log in receipt["logs"]]
            for log in logs:
                log["address"] = TOKEN
            logs[0]["topics"] = [topic("Transfer(address,address,uint256)")]
        self.blocks = [record["block"] for record in self.records]
        self.traced = []

    def _block(self, method, key, name):
        for block in self.blocks:
            if block[key] == name:
                self.traced.append(int(block["number"], 16))
                return block
        self.on_call(method, [name], [])
        raise RpcError(-32000, f"block {name} not found")

    def debug_traceBlockByHash(self, block_hash, options):
        block = self._block(DEBUG, "hash", block_hash)
        return [{"txHash": tx["hash"], "result": frame_of(tx)} for tx in block["transactions"]]

    def trace_block(self, number):
        block = self._block(PARITY, "number", number)
        return [
            {"type": "call", "action": frame_of(tx) | {"callType": "call"}, "traceAddress": []}
            | {"blockHash": block["hash"], "transactionHash": tx["hash"]}
            for tx in block["transactions"]
        ]

    def eth_call(self, call, block):
        answer = (["uint8"], [6]) if call["data"] == "0x313ce567" else (["string"], ["ABC"])
        return "0x" + eth_abi.encode(*answer).hex()

    def fail(self, methods, *error):
        def on_call(method, params, result):
            if method in methods:
                raise RpcError(*error)
            return result

        self.on_call = on_call

    def mend(self):
        self.on_call = lambda method, params, result: result


def frame_of(tx):
    kind = "CALL" if tx.get("to") else "CREATE"
    return {"type": kind, **{key: tx.get(key) for key in ("from", "to", "value", "input")}}


@pytest.fixture
def node():
    server = Node()
    yield server
    server.close()


def untraced(grimoire):
    query = "SELECT count(*) FROM transactions WHERE hash NOT IN (SELECT tx_hash FROM calls)"
    return grimoire.store.sql(query).rows[0][0]


@pytest.mark.parametrize(("refused", "method"), [([], DEBUG), ([DEBUG], PARITY)])
def test_traces_come_with_their_blocks_and_tokens_before(
    tmp_path, node, monkeypatch, refused, method
):
    batches, deliver = [], StoreSink.deliver
    monkeypatch.setattr(StoreSink, "deliver", lambda s, b: batches.append(b) or deliver(s, b))
    node.fail(refused, -32600, f"{DEBUG} is not available on the Free tier")
    report = follower(tmp_path, **PATIENT).follow(node.url, traces=True, **ALL)
    assert (report.trace_method, report.untraced_blocks) == (method, 0)
    kinds = [kind for batch in batches for kind in batch.records["kind"].to_pylist()]
    assert kinds == [RecordKind.TOKEN] + [RecordKind.BLOCK] * 6
    assert batches[-1].transactions["call_count"].null_count == 0


def test_without_the_flag_no_real_block_is_traced(tmp_path, node):
    report = follower(tmp_path, **PATIENT).follow(node.url, **ALL)
    assert (report.trace_method, report.untraced_blocks) == (DEBUG, 0)
    assert (node.calls[DEBUG], node.calls[PARITY], node.traced) == (1, 0, [])


@pytest.mark.parametrize(
    "error", [(-32601, "no such method"), (-32000, "execution timeout"), (429, "rate limit")]
)
def test_a_failing_tracer_costs_no_block_and_the_next_run_mends_it(tmp_path, node, error):
    node.fail([DEBUG, PARITY], *error)
    grimoire = follower(tmp_path, traces=True, retries=1)
    report = grimoire.follow(node.url, **ALL)
    assert (report.untraced_blocks, report.gaps) == (6, ())
    assert report.trace_method == ("none" if error[0] == -32601 else None)
    assert stored(grimoire) == served(node.records)
    node.mend()
    report = grimoire.follow(node.url, **ALL)
    assert (report.blocks, report.untraced_blocks, untraced(grimoire)) == (0, 0, 0)


@pytest.mark.parametrize("reply", [Http(401), Http(429, headers={"Retry-After": "500"})])
def test_a_refusal_of_the_extras_neither_ends_nor_pauses_the_run(tmp_path, node, reply):
    node.fail([DEBUG, PARITY, "eth_call"], 1, "refused")
    node.on_batch = lambda replies: reply if "error" in replies[0] else replies
    grimoire = follower(tmp_path, traces=True, extras_wait_seconds=0.1)
    assert grimoire.follow(node.url, **ALL).untraced_blocks == 6
    assert stored(grimoire) == served(node.records)


def test_blocks_pass_a_node_that_hangs_on_the_extras(tmp_path, node):
    released = threading.Event()
    node.before = lambda method: method in (DEBUG, PARITY, "eth_call") and released.wait(300)
    grimoire = follower(tmp_path, traces=True, extras_wait_seconds=0.1, timeout_seconds=300)
    with running(grimoire, node.url, from_block=100) as wait:
        wait(lambda report: (report.blocks, report.untraced_blocks) == (6, 6))
        released.set()
        wait(lambda report: report.untraced_blocks == 0 and grimoire.store.tokens(1))
    assert untraced(grimoire) == 0


@pytest.mark.parametrize(
    "entry", [{"error": "execution timeout"}, {"result": {"type": "CALL", "from": "nobody"}}]
)
def test_one_bad_trace_does_not_cost_the_others(tmp_path, node, entry):
    victim = node.blocks[2]["transactions"][1]["hash"]

    def on_call(method, params, result):
        if method != DEBUG:
            return result
        return [{"txHash": victim, **entry} if e["txHash"] == victim else e for e in result]

    node.on_call = on_call
    grimoire = follower(tmp_path, traces=True, **PATIENT)
    assert (grimoire.follow(node.url, **ALL).untraced_blocks, untraced(grimoire)) == (1, 1)
    node.mend()
    assert (grimoire.follow(node.url, **ALL).untraced_blocks, untraced(grimoire)) == (0, 0)


def test_traces_by_number_of_another_block_are_dropped(tmp_path, node):
    def on_call(method, params, result):
        if method == DEBUG:
            raise RpcError(-32601, "no such method")
        is_reorged = (method, params) == (PARITY, [hex(103)])
        return [call | {"blockHash": "0x" + "9" * 64} for call in result] if is_reorged else result

    node.on_call = on_call
    grimoire = follower(tmp_path, traces=True, **PATIENT)
    assert grimoire.follow(node.url, **ALL).untraced_blocks == 1
    assert untraced(grimoire) == len(node.blocks[3]["transactions"])


def test_a_trace_as_deep_as_the_evm_allows_is_stored(tmp_path, node):
    def on_call(method, params, result):
        if method == DEBUG and params[0] == node.blocks[0]["hash"]:
            frame = result[0]["result"]
            for _ in range(1024):
                frame["calls"] = [{"type": "CALL", "from": TOKEN, "to": TOKEN}]
                (frame,) = frame["calls"]
        return result

    node.on_call = on_call
    grimoire = follower(tmp_path, traces=True, **PATIENT)
    grimoire.follow(node.url, **ALL)
    assert grimoire.store.sql("SELECT max(depth) FROM calls").rows == [(1024,)]


def test_a_token_is_asked_once_over_all_runs(tmp_path, node):
    grimoire = follower(tmp_path, **PATIENT)
    grimoire.follow(node.url, from_block=100, to_block=102)
    grimoire.follow(node.url, **ALL)
    assert node.calls["eth_call"] == 3
    assert grimoire.store.tokens(1) == {TOKEN: Token(TOKEN, "ABC", 6, "ABC")}


def test_tokens_can_be_left_alone(tmp_path, node, golem):
    result = golem("follow", "--rpc", node.url, "--from", 100, "--to", 105, "--no-tokens")
    assert (result.exit_code, node.calls["eth_call"]) == (0, 0)


@pytest.mark.parametrize("error", [(-32601, "no such method"), (-32000, "header not found")])
def test_a_token_that_the_node_failed_to_ask_is_asked_by_the_next_run(tmp_path, node, error):
    node.fail(["eth_call"], *error)
    grimoire = follower(tmp_path, **PATIENT)
    assert (grimoire.follow(node.url, **ALL).blocks, grimoire.store.tokens(1)) == (6, {})
    node.mend()
    grimoire.follow(node.url, **ALL)
    assert grimoire.store.tokens(1)[TOKEN].symbol == "ABC"


@pytest.mark.parametrize(("has_old_state", "symbol"), [(True, "ABC"), (False, None)])
def test_a_token_with_no_code_now_is_asked_at_its_block(tmp_path, node, has_old_state, symbol):
    def on_call(method, params, result):
        if method == "eth_call" and params[1] == "latest":
            return "0x"
        if method == "eth_call" and not has_old_state:
            raise RpcError(-32000, "missing trie node 12ab (path )")
        return result

    node.on_call = on_call
    grimoire = follower(tmp_path, **PATIENT)
    grimoire.follow(node.url, **ALL)
    assert grimoire.store.tokens(1)[TOKEN].symbol == symbol


@pytest.mark.parametrize(
    ("returned", "symbol"),
    [
        (b"MKR".ljust(32, b"\0").hex(), "MKR"),
        (b"VY".ljust(4096, b"\0").hex(), "VY"),
        (eth_abi.encode(["bytes"], [b"A\xff\0B"]).hex(), "A\ufffdB"),
        (f"{32:064x}{2**255:064x}", None),
        (f"{2**200:064x}{1:064x}", None),
        ("00" * 32, None),
        ("zz", None),
    ],
    ids=range(7),
)
def test_odd_symbols(returned, symbol):
    results = [f'"0x{returned}"'.encode(), b"null", b"7"]
    assert token_of(TOKEN, results) == Token(TOKEN, symbol)


@pytest.mark.parametrize("entry", [{"structLogs": []}, {"type": "CALL", "from": "nobody"}])
def test_a_malformed_trace_is_a_reject_and_no_gap(tmp_path, node, entry):
    victim = node.blocks[2]["transactions"][1]["hash"]

    def on_call(method, params, result):
        if method != DEBUG:
            return result
        return [e | {"result": entry} if e["txHash"] == victim else e for e in result]

    node.on_call = on_call
    grimoire = follower(tmp_path, traces=True, **PATIENT)
    assert grimoire.follow(node.url, **ALL).gaps == ()
    rejects = grimoire.store.sql("SELECT line, cause FROM rejects").rows
    assert [(line, victim in cause) for line, cause in rejects] == [(102, True)]


def test_slow_extras_cost_one_wait_and_not_one_a_block(tmp_path, node, monkeypatch):
    waits, lose = [], Trust.lose
    monkeypatch.setattr(Trust, "lose", lambda self: waits.append(bool(self)) or lose(self))
    node.before = lambda method: method in (DEBUG, "eth_call") and time.sleep(0.25)
    records, node.records = node.records, node.records[:1]
    for number, record in enumerate(records):
        for log in (log for receipt in record["receipts"] for log in receipt["logs"]):
            log["address"] = f"0x{0xABC0 + number:040x}"
    grimoire = follower(tmp_path, traces=True, extras_wait_seconds=0.05)
    with running(grimoire, node.url, from_block=100) as wait:
        for count in range(1, 5):
            node.records = records[:count]
            wait(lambda report, count=count: (report.blocks, report.untraced_blocks) == (count, 0))
            wait(lambda _, count=count: len(grimoire.store.tokens(1)) == count)
    assert waits == [True, True]  # for the first trace, and for the first token


@pytest.mark.parametrize("error", [(-32005, "limit exceeded"), (7, "easy now")])
def test_failing_extras_at_most_double_the_requests(tmp_path, node, error):
    settings = {"traces": True, "gap_retry_seconds": 60, **PATIENT}
    follower(tmp_path / "healthy", **settings).follow(node.url, **ALL)
    healthy = len(node.requests)
    node.fail([DEBUG, PARITY, "eth_call"], *error)
    assert follower(tmp_path, **settings).follow(node.url, **ALL).blocks == 6
    assert len(node.requests) - healthy <= 2 * healthy
