"""One failed payment and its log, as each tool writes them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipeline.sources.exporters import csv_text, facts, read, rejects

HASH, BLOCK, TOPIC = ("0x" + digit * 64 for digit in "abc")
ALICE, BOB = ("0x" + digit * 40 for digit in "de")
WEI, PRICE = 2 * 10**18 + 1, 1_500_000_001
PARTIES = {"from": ALICE, "to": BOB}
PLACE = {"blockNumber": 9, "blockHash": BLOCK}
LOG = {"address": BOB, "topics": [TOPIC], "data": "0x01"}
TX = {"hash": HASH, **PLACE, **PARTIES, "nonce": 1, "transactionIndex": 0, "input": "0x12"}
TX |= {"value": WEI, "gasPrice": PRICE}
RECEIPT = {"transactionHash": HASH, **PLACE, "status": 0, "logs": [LOG | {"logIndex": 0}]}


def without(row, *keys):
    return {key: value for key, value in row.items() if key not in keys}


def big(number):
    return {"type": "BigNumber", "hex": hex(number)}


def bare(value):
    return json.loads(json.dumps(value).replace("0x", ""))


def binary(text):
    return bytes.fromhex(text[2:])


ROW = {"block_number": 9, "tx_hash": HASH}
DUNE = without(TX, "transactionIndex", "input") | {"index": 0, "data": "0x12", "success": False}
DUNE |= {"type": "DynamicFee", "block_time": "2024-01-01 00:00:00.000 UTC"}
DUNE_LOG = ROW | {"contract_address": BOB, "topic0": TOPIC, "data": "0x01", "index": 0}
FLIPSIDE = ROW | {"from_address": ALICE, "to_address": BOB, "value": 2.0, "gas_price": 1.500000001}
FLIPSIDE |= {"input_data": "0x12"}
FLIPSIDE_LOG = without(DUNE_LOG, "index", "topic0") | {"event_index": 0, "topic_0": TOPIC}
ETHERS = without(TX, "input") | {"data": "0x12"}
READ = {
    "Dune": {"t.csv": [DUNE], "l.csv": [DUNE_LOG]},
    "Dune's API": {
        "t.json": {"execution_id": "1", "result": {"rows": [DUNE, DUNE_LOG], "metadata": {}}}
    },
    "Flipside": {
        "t.csv": [FLIPSIDE | {"value_precise_raw": WEI, "tx_position": 0, "tx_succeeded": False}],
        "l.csv": [FLIPSIDE_LOG],
    },
    "older Flipside": {
        "t.csv": [
            FLIPSIDE | {"value_precise": "2.000000000000000001", "position": 0, "status": "FAIL"}
        ],
        "l.csv": [FLIPSIDE_LOG],
    },
    "HyperSync": {
        "t.parquet": [
            TX
            | {key: binary(TX[key]) for key in ("hash", "from", "to", "input")}
            | {"value": WEI.to_bytes(8), "gasPrice": PRICE.to_bytes(4), "status": 0}
        ],
        "l.parquet": [
            {"block_number": 9, "transaction_index": 0, "log_index": 0}
            | {"address": binary(BOB), "topic0": binary(TOPIC), "data": b"\x01"}
        ],
    },
    "txlist": {
        "t.json": {"status": "1", "result": [TX | {"isError": "1", "txreceipt_status": ""}]},
        "r.json": without(RECEIPT, "status"),
    },
    "ethers 5": {"t.json": [ETHERS | {"value": big(WEI), "gasPrice": big(PRICE)}, RECEIPT]},
    "ethers 6": {
        "t.json": without(ETHERS, "transactionIndex")
        | {"_type": "TransactionResponse", "type": 2, "index": 0, "gasPrice": str(9 * PRICE)},
        "r.json": {"_type": "TransactionReceipt", "hash": HASH, **PLACE, **PARTIES, "status": 0}
        | {"gasPrice": str(PRICE), "index": 0, "logs": [LOG | {"_type": "log", "index": 0}]},
    },
    "viem": {
        "t.json": TX | {"value": f"{WEI}n", "type": "cip64", "typeHex": "0x7b"},
        "r.json": RECEIPT | {"status": "reverted", "type": "cip64"},
    },
    "web3.py 7": {"t.json": bare([TX, RECEIPT])},
    "a receipt within": {"t.json": TX | {"receipt": RECEIPT}},
    "logs beside it": {"t.json": TX | {"receipt": {"status": 0, "gasUsed": 1}, "logs": [LOG]}},
}


def saved(folder, files):
    for name, content in files.items():
        if name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(content), folder / name)
        else:
            is_csv = name.endswith(".csv")
            (folder / name).write_text(csv_text(content) if is_csv else json.dumps(content))
    return folder


@pytest.mark.parametrize("tool", READ)
def test_each_tool_gives_the_same_transaction(tmp_path, tool):
    batch = read(saved(tmp_path, READ[tool]))
    [row] = facts(batch)
    columns = ("hash", "value", "gas_price", "input", "status", "tx_index")
    assert [row[name] for name in columns] == [HASH, str(WEI), str(PRICE), "0x12", 0, 0]
    assert [(log["topic0"], log["data"]) for log in row["logs"]] == [(TOPIC, "0x01")]
    assert rejects(batch) == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", {"result": [TX | {"tokenDecimal": "6"}] * 2}, "list of token transfers"),
        ("a.json", {"result": [TX | {"isError": "0", "errCode": ""}]}, "internal transfers"),
        ("a.csv", [{"Txhash": HASH, "Blockno": 9, "UnixTimestamp": 1}], "Etherscan's CSV"),
        ("a.json", {"transactions": [TX], "receipts": [], "libraries": []}, "Foundry"),
        ("a.parquet", [TX | {"value": 0.0, "receipt_gas_used": 1}], "rounded amounts"),
        ("a.csv", [FLIPSIDE | {"tx_position": 0}], "Flipside's value_precise_raw"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_its_name(tmp_path, name, content, cause):
    batch = read(saved(tmp_path, {name: content}))
    [reject] = rejects(batch)
    assert cause in reject["cause"]
    assert facts(batch) == []


def test_whole_ether_among_fractions_is_not_taken_for_wei(tmp_path):
    batch = read(saved(tmp_path, {"a.csv": [TX | {"value": 2}, TX | {"value": 0.5}]}))
    assert facts(batch) == []
    assert "seems to be ether" in rejects(batch)[0]["cause"]


def test_a_row_that_contradicts_an_earlier_one_is_rejected(tmp_path):
    batch = read(saved(tmp_path, {"a.csv": [TX, TX | {"value": 5}, TX]}))
    assert [row["value"] for row in facts(batch)] == [str(WEI)]
    assert [(reject["line"], reject["excerpt"]) for reject in rejects(batch)] == [(3, HASH)]


def test_cryos_other_datasets_are_skipped(tmp_path):
    others = """address_appearances balance_diffs balance_reads balances code_diffs code_reads codes
    contracts erc20_balances erc20_metadata erc20_supplies erc20_transfers erc20_approvals
    erc721_metadata erc721_transfers eth_calls four_byte_counts geth_calls geth_code_diffs
    geth_balance_diffs geth_storage_diffs geth_nonce_diffs geth_opcodes javascript_traces
    native_transfers nonce_diffs nonce_reads nonces slots storage_diffs storage_reads trace_calls
    vm_traces"""
    files = {f"base__{name}__1_to_9.parquet": [{"address": BOB}] for name in others.split()}
    warnings = []
    batch = read(saved(tmp_path, files | {"t.json": TX}), on_warning=warnings.append)
    assert (len(files), len(facts(batch)), rejects(batch)) == (33, 1, [])
    assert "skipped" in warnings[0]


@pytest.mark.parametrize("name", ["t.csv", "t.json"])
@pytest.mark.parametrize(
    "column", ["log_index", "Token", "contract_address", "call_type", "trace_id"]
)
def test_a_list_of_parts_of_transactions_is_refused_by_its_column(tmp_path, name, column):
    row = ROW | PARTIES | {"tx_index": 0, "value": 5000, column: 1}
    batch = read(saved(tmp_path, {name: [row]}) / name)
    assert facts(batch) == []
    assert f"the column {column} shows a list of" in rejects(batch)[0]["cause"]


def test_another_log_at_the_same_index_is_rejected_but_a_repeat_is_not(tmp_path):
    logs = [DUNE_LOG, DUNE_LOG, DUNE_LOG | {"data": "0x02"}, DUNE_LOG | {"index": 1}]
    batch = read(saved(tmp_path, {"t.csv": [DUNE], "l.csv": logs}))
    assert batch.logs["data"].to_pylist() == ["0x01", "0x01"]
    assert [(r["line"], r["excerpt"]) for r in rejects(batch)] == [(4, f"log 0 of {HASH}")]


def test_a_contradicting_row_of_a_block_is_rejected(tmp_path):
    header = {"number": 9, "hash": BLOCK, "gas_used": 5, "transaction_count": 1}
    blocks = [header, header, header | {"gas_used": 6}]
    batch = read(saved(tmp_path, {"t.csv": [TX], "b.csv": blocks}))
    assert batch.records["gas_used"][0].as_py() == 5
    assert [(r["line"], r["excerpt"]) for r in rejects(batch)] == [(4, "block 9")]


def test_an_internal_transfer_is_not_taken_for_a_whole_trace(tmp_path):
    row = PARTIES | {"transactionHash": HASH, "type": "call", "errCode": "", "isError": "0"}
    batch = read(saved(tmp_path, {"t.json": {"status": "1", "result": [row]}}) / "t.json")
    assert facts(batch) == []
    assert "a list of internal transfers" in rejects(batch)[0]["cause"]


def test_dunes_rows_of_calls_make_one_trace(tmp_path):
    call = ROW | PARTIES | {"type": "call", "call_type": "call", "error": None, "value": "5"}
    rows = [
        call | {"trace_address": [], "sub_traces": 1},
        call | {"trace_address": [0], "sub_traces": 0},
    ]
    batch = read(saved(tmp_path, {"t.json": {"result": {"rows": rows, "metadata": {}}}}))
    assert (batch.transactions["call_count"].to_pylist(), rejects(batch)) == ([2], [])
