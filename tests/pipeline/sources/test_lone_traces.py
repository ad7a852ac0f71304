"""Traces that come apart from their transactions: every spelling, in either order."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline import Grimoire
from pipeline.core.errors import InputError
from pipeline.sources.reading import Reading
from storage import Batch
from storage.write import waiting_traces
from tests.pipeline.sources.exporters import csv_text, json_lines
from tests.support import real_data_folder

ALICE, VAULT, HELPER, MADE = ("0x" + digit * 40 for digit in "abcd")
INPUT = "0x12345678" + "00" * 32


def word(number):
    return f"0x{number:064x}"


def call(kind, sender, to, value, *calls, **more):
    frame = {"type": kind, "from": sender, "to": to, "value": hex(value), "input": "0x"}
    return frame | more | {"calls": list(calls)}


def frame(amount=7):
    drain = call("CALL", VAULT, HELPER, amount, call("SELFDESTRUCT", HELPER, ALICE, amount))
    failed = call("DELEGATECALL", VAULT, HELPER, 0, error="Reverted")
    return call("CALL", ALICE, VAULT, 1, drain, failed, call("CREATE", VAULT, MADE, 2), input=INPUT)


def block(height=5, count=2, branch=0):
    """Its transactions differ in nothing that a root call shows."""
    own = {"from": ALICE, "to": VAULT, "value": "0x1", "input": INPUT}
    hashes = [word(100 * height + index) for index in range(count)]
    header = {"number": height, "hash": word(height + branch), "timestamp": 1_700_000_000 + height}
    return {
        "chain_id": 1,
        "block": header | {"transactions": [own | {"hash": each} for each in hashes]},
        "receipts": [{"transactionHash": each, "status": 1, "logs": []} for each in hashes],
    }


def lone(index=0, height=5, **more):
    return {
        "chain_id": 1,
        "trace": frame(7 + index),
        "transactionHash": word(100 * height + index),
    } | more


def flat(each, path=()):
    yield path, each
    for place, inner in enumerate(each["calls"]):
        yield from flat(inner, (*path, place))


def etl_rows():
    types = {"CREATE": "create", "SELFDESTRUCT": "suicide"}
    rows = [
        {
            "block_number": 5,
            "transaction_hash": word(500 + index),
            "transaction_index": index,
            "from_address": each["from"],
            "to_address": each["to"],
            "value": int(each["value"], 16),
            "input": each["input"],
            "trace_type": types.get(each["type"], "call"),
            "call_type": None if each["type"] in types else each["type"].lower(),
            "subtraces": len(each["calls"]),
            "trace_address": ",".join(map(str, path)) or None,
            "error": each.get("error"),
        }
        for index in range(2)
        for path, each in flat(frame(7 + index))
    ]
    random.Random(1).shuffle(rows)
    return rows


def cryo_row(row):
    def raw(name, wanted=True):
        return bytes.fromhex(row[name][2:]) if wanted else None

    creates = row["trace_type"] == "create"
    return {name: row[name] for name in ("block_number", "subtraces", "error")} | {
        "transaction_hash": raw("transaction_hash"),
        "action_from": raw("from_address"),
        "action_to": raw("to_address", not creates),
        "result_address": raw("to_address", creates),
        "action_value": str(row["value"]),
        "action_input": raw("input", not creates),
        "action_type": row["trace_type"],
        "action_call_type": row["call_type"] and row["call_type"].replace("ecall", "e_call"),
        "trace_address": (row["trace_address"] or "").replace(",", "_"),
        "chain_id": 1,
    }


def parity_item(row):
    sender, to, value = row["from_address"], row["to_address"], hex(row["value"])
    actions = {
        "call": {"from": sender, "to": to, "value": value, "input": row["input"]},
        "create": {"from": sender, "value": value, "init": "0x60"},
        "suicide": {"address": sender, "refundAddress": to, "balance": value},
    }
    return {
        "action": actions[row["trace_type"]] | {"callType": row["call_type"]},
        "result": {"address": to},
        "error": row["error"],
        "type": row["trace_type"],
        "subtraces": row["subtraces"],
        "traceAddress": json.loads(f"[{row['trace_address'] or ''}]"),
        "transactionHash": row["transaction_hash"],
        "transactionPosition": row["transaction_index"],
        "blockNumber": 5,
    }


def reply(result):
    return {"jsonrpc": "2.0", "id": 1, "result": result}


ENTRIES = [{"txHash": word(500 + index), "result": frame(7 + index)} for index in range(2)]
PARITY = [*map(parity_item, etl_rows()), {"type": "reward", "action": {"author": ALICE}}]
SPELLINGS = {
    "records": json_lines([lone(0), lone(1)]),
    "debug block": json.dumps(reply(ENTRIES), indent=1),
    "bare debug block": json.dumps(ENTRIES),
    "debug block with no hashes": json.dumps(reply([{"result": e["result"]} for e in ENTRIES])),
    "requests and replies": json_lines(
        {
            "request": {"method": "debug_traceTransaction", "params": [entry["txHash"]]},
            "response": reply(entry["result"]),
        }
        for entry in ENTRIES
    ),
    "trace_block": json.dumps(reply(PARITY)),
    "bare trace_block": json.dumps(PARITY),
    "etl csv": csv_text(etl_rows()),
    "etl geth": json.dumps({"block_number": 5, "transaction_traces": [frame(7), frame(8)]}),
    "bigquery json": json_lines(
        {key: str(value) for key, value in row.items() if value is not None} for row in etl_rows()
    ),
    "cryo": pa.Table.from_pylist([cryo_row(row) for row in etl_rows()]),
}


@pytest.fixture
def save(tmp_path):
    def saved(name, content):
        if isinstance(content, pa.Table):
            pq.write_table(content, tmp_path / name)
        else:
            (tmp_path / name).write_text(
                content if isinstance(content, str) else json_lines(content)
            )
        return tmp_path / name

    return saved


@pytest.fixture
def golem(tmp_path):
    return Grimoire(tmp_path / "store")


def stored(golem, table="calls"):
    names = ["tx_hash", "call_index", "depth", "call_type", "from_address", "to_address", "value"]
    names = [*names, "input", "error", "reverted"] if table == "calls" else ["hash", "score"]
    tables = [rows for each in golem.store.snapshots() for rows in each.read(table, names)]
    return sorted(tuple(row.values()) for rows in tables for row in rows.to_pylist())


def causes(result):
    return [reject.cause for reject in result.first_rejects]


@pytest.fixture(scope="module")
def inline_calls(tmp_path_factory):
    golem = Grimoire(tmp_path_factory.mktemp("inline"))
    golem.ingest_records([block() | {"traces": [frame(7), frame(8)]}])
    assert len(stored(golem)) == 10
    return stored(golem)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_joins_its_transactions_before_scoring(golem, save, inline_calls, spelling):
    result = golem.ingest(save("a", [block()]), save("b", SPELLINGS[spelling]))
    assert (result.new, result.superseded, result.attached, result.waiting) == (2, 0, 2, 0)
    assert (causes(result), stored(golem)) == ([], inline_calls)


@pytest.mark.parametrize("spelling", ["records", "debug block with no hashes", "etl geth"])
def test_a_trace_waits_for_a_later_run(golem, save, inline_calls, spelling):
    traces = save("b", SPELLINGS[spelling])
    assert [golem.ingest(traces, chain_id=1).waiting for _ in range(2)] == [2, 2]
    result = golem.ingest_records([block()])
    assert (result.new, result.attached, result.waiting, stored(golem)) == (2, 2, 0, inline_calls)


@pytest.mark.parametrize("spelling", ["records", "debug block with no hashes", "etl geth"])
def test_a_late_trace_completes_its_row_once(golem, save, inline_calls, spelling):
    golem.ingest_records([block()])
    scores, traces = stored(golem, "transactions"), save("b", SPELLINGS[spelling])
    results = [golem.ingest(traces) for _ in range(2)]
    assert [(r.superseded, r.attached, r.waiting) for r in results] == [(2, 2, 0), (0, 0, 0)]
    assert (stored(golem), stored(golem, "transactions")) == (inline_calls, scores)
    assert not golem.store.verify()


@pytest.mark.parametrize(
    ("trace", "cause"),
    [
        (lone(transactionHash=None), "fits 2 transactions"),
        (lone(blockHash=word(99)), "as after a reorg"),
        (lone(blockNumber=6), "as after a reorg"),
        (lone(trace=frame() | {"value": "0x2"}), "contradicts the value"),
        (lone(trace=frame() | {"error": "out of gas"}), "contradicts the status"),
    ],
)
@pytest.mark.parametrize("trace_first", [True, False])
def test_a_trace_that_does_not_fit_is_rejected_by_name(golem, trace, cause, trace_first):
    first, second = (trace, block()) if trace_first else (block(), trace)
    golem.ingest_records([first])
    result = golem.ingest_records([second])
    assert [cause in each for each in causes(result)] == [True]
    assert (result.waiting, stored(golem), len(stored(golem, "transactions"))) == (0, [], 2)


def test_two_nameless_traces_of_one_transaction_are_both_rejected(golem):
    traces = [lone(index, transactionHash=None) for index in range(2)]
    result = golem.ingest_records([block(count=1), *traces])
    assert (result.new, result.rejected, stored(golem)) == (1, 2, [])


def test_a_reorg_takes_the_traces_of_its_own_block(golem):
    golem.ingest_records([block()])
    traces = [lone(0, blockHash=word(6)), lone(1, blockHash=word(7))]
    result = golem.ingest_records([*traces, block(branch=1), lone(height=6), block(6, 1)])
    assert (result.orphaned, result.attached, result.rejected, result.waiting) == (2, 2, 1, 0)
    assert {row[0] for row in stored(golem)} == {word(500), word(600)}


def test_the_oldest_waiting_traces_give_way_by_name(golem, monkeypatch):
    monkeypatch.setattr(waiting_traces, "MOST_WAITING", 4)
    monkeypatch.setattr(waiting_traces, "_BUNDLE", 2)
    result = golem.ingest_records([lone(index) for index in range(6)])
    assert (result.waiting, ["make room" in each for each in causes(result)]) == (4, [True, True])
    assert golem.ingest_records([block(count=6)]).attached == 4


def test_the_deepest_trace_is_read_from_a_reply(golem, save):
    inner = json.dumps(call("CALL", VAULT, VAULT, 0))[:-2]
    root = json.dumps(frame() | {"calls": []})
    root = root.replace('"calls": []', f'"calls": [{inner * 1024}{"]}" * 1024}]')
    deep = save("deep", '{"jsonrpc": "2.0", "id": 1, "result": ' + root + "}")
    assert golem.ingest(save("a", [block(count=1)]), deep).attached == 1
    assert max(row[2] for row in stored(golem)) == 1024


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([reply({"gas": 1, "failed": False, "structLogs": []})], '{"tracer": "callTracer"}'),
        ([reply([{"txHash": word(1), "error": "timeout"}])], "the tracer failed: timeout"),
        (csv_text([row for row in etl_rows() if row["trace_address"] != "2"]), "[2] is missing"),
        ([reply([each | {"blockNumber": "n/a"} for each in PARITY])], "is not a whole number"),
        (csv_text(etl_rows()).replace("error", "note"), "lack a column that Golem needs: error"),
    ],
)
def test_what_is_no_whole_trace_is_refused(golem, save, content, cause):
    result = golem.ingest(save("traces", content), chain_id=1)
    assert ({cause in each for each in causes(result)}, result.waiting) == ({True}, 0)


def test_traces_alone_need_a_chain(golem, save):
    with pytest.raises(InputError, match="--chain"):
        golem.ingest(save("traces", SPELLINGS["etl csv"]))


def test_exports_give_further_fees_mints_and_authorizations(save):
    grant = {"chain_id": 1, "address": HELPER, "nonce": 3, "y_parity": 0, "r": "0x01", "s": "0x2"}
    row = {"hash": word(1), "block_number": 5, "transaction_index": 0, "from_address": ALICE}
    row |= {"input": "0x", "mint": 9, "authorization_list": [grant], "receipt_l1_fee": 100}
    row |= {"receipt_blob_gas_used": 2, "receipt_blob_gas_price": 3}
    (got,) = Batch.concat(list(Reading([save("t", [row])], chain_id=1))).transactions.to_pylist()
    assert (got["extra_fee"], got["mint"]) == ("106", "9")
    assert json.loads(got["authorizations"]) == [
        {
            "chainId": "0x1",
            "address": HELPER,
            "nonce": "0x3",
            "yParity": "0x0",
            "r": "0x1",
            "s": "0x2",
        }
    ]


def test_a_real_block_gives_the_same_calls_as_a_record_and_as_replies(golem, tmp_path):
    folder = real_data_folder() / "trace-formats" / "debug_traceBlockByNumber" / "22244135"
    saved = {path.stem: json.loads(path.read_text())["result"] for path in folder.iterdir()}
    traces = [entry["result"] for entry in saved.pop("calltrace")]
    inline = Grimoire(tmp_path / "inline")
    inline.ingest_records([{"chain_id": 1, **saved, "traces": traces}])
    assert golem.ingest(folder).attached == len(traces)
    assert stored(golem) == stored(inline)
    assert stored(golem, "transactions") == stored(inline, "transactions")
