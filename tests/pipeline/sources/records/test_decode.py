import copy
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.sources.records import decode, decode_lines, decode_objects, encode_records
from pipeline.sources.records.regular import spelled_if_regular
from pipeline.sources.simulated import SimulatedChain
from storage.types.batch import RecordKind

BLOCK = next(SimulatedChain(seed=3, transactions_per_block=6).blocks(1))
WITH_LOGS = next(n for n, receipt in enumerate(BLOCK["receipts"]) if receipt["logs"])
LOOSE = {
    "chain_id": 1,
    "timestamp": 1_700_000_000,
    "transaction": BLOCK["block"]["transactions"][WITH_LOGS],
    "receipt": BLOCK["receipts"][WITH_LOGS],
}
TRACED = next(SimulatedChain(seed=3, transactions_per_block=6, traces=True).blocks(1))
FULL = LOOSE | {
    "transaction": LOOSE["transaction"]
    | {"mint": 1, "authorizationList": [{"address": "0x" + "ab" * 20, "nonce": 1, "v": "0x0"}]},
    "receipt": LOOSE["receipt"] | {"l1Fee": 5, "blobGasUsed": "0x2", "blobGasPrice": 3, "logs": []},
    "trace": TRACED["traces"][WITH_LOGS] | {"error": "no", "revertReason": 'a "<"'},
}
GAPPED = TRACED | {"traces": [None, *TRACED["traces"][1:-1], None]}
GONE = object()


def changed(record, path, value):
    record = copy.deepcopy(record)
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    part = record
    for key in parents:
        part = part[key]
    if value is GONE:
        del part[last]
    else:
        part[last] = value
    return record


def decoded(*records, **options):
    lines = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
    return decode_lines(lines, source="file", **options)


def same(one, other):
    return all(
        getattr(one, name).equals(getattr(other, name))
        for name in ("records", "transactions", "logs", "calls")
    )


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (json.dumps(BLOCK).encode()[:500], "cut off"),
        (b"{not json}", "malformed"),
        (b"[1, 2]", "Expected `object`"),
        (b'{"chain_id": 1, "signals": {"a": "\xff"}}', "UTF-8"),
        (b'{"x":' + b"[" * 2100 + b"]" * 2100 + b"," + json.dumps(LOOSE).encode()[1:], "2,100"),
        ({"chain_id": 1}, "exactly one of"),
        (changed(LOOSE, "chain_id", GONE), "--chain"),
        (changed(LOOSE, "timestamp", 170_000_000_000_000), "is in no clear unit"),
        (changed(LOOSE, "transaction.value", "0xzz"), "value is not a whole number"),
        (changed(LOOSE, "transaction.value", -1), "value is not a whole number"),
        (changed(LOOSE, "transaction.value", 4.7e18), "transaction.value"),
        (changed(LOOSE, "transaction.value", 2**256), "wider than 256 bits"),
        (changed(LOOSE, "transaction.input", "0xabc"), "input is not whole bytes"),
        (changed(LOOSE, "transaction.input", "0xgg"), "input is not 0x hex"),
        (changed(LOOSE, "transaction.to", "0x1234"), "to is not 20 bytes"),
        (changed(LOOSE, "transaction.from", GONE), "from is missing"),
        (changed(LOOSE, "receipt.status", "0x2"), "status is above 1"),
        (changed(LOOSE, "receipt.transactionHash", "0x" + "1" * 64), "does not match"),
        (changed(LOOSE, "receipt.logs.0.topics", ["0x" + "1" * 64] * 5), "length <= 4"),
        (changed(LOOSE, "receipt.logs.0.topics", [""]), "log 0: topic0 is missing"),
        (changed(BLOCK, "receipts.1.blockHash", "0x" + "1" * 64), "does not match its block"),
        (changed(BLOCK, "receipts", [{"transactionHash": "0x" + "1" * 64}]), "none is for"),
        (changed(BLOCK, "block.transactions.1", BLOCK["block"]["transactions"][0]), "twice"),
        (changed(BLOCK, "block.transactions", ["0x" + "1" * 64]), "only hashes"),
        (changed(BLOCK, "block.transactions.2.gas", "0x1" + "0" * 16), "transaction 2: gas is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_record_is_rejected_alone_with_its_line_and_cause(bad, cause):
    batch = decoded(LOOSE, b"", bad, BLOCK, first_line=10)
    records = batch.records.to_pylist()
    assert [(r["kind"], r["line"]) for r in records] == [
        (RecordKind.LOOSE, 10),
        (RecordKind.REJECT, 12),
        (RecordKind.BLOCK, 13),
    ]
    assert cause in records[1]["cause"]
    assert batch.transactions.equals(decoded(LOOSE, BLOCK).transactions)


@given(st.integers(0, 2**256 - 1), st.sampled_from([hex, str, int, lambda n: f"0X{n:064X}"]))
def test_an_amount_is_exact_however_it_is_spelled(amount, spell):
    batch = decoded(changed(LOOSE, "transaction.value", spell(amount)))
    assert batch.transactions["value"].to_pylist() == [str(amount)]


def test_case_and_the_order_of_receipts_change_nothing():
    loud = changed(BLOCK, "receipts", BLOCK["receipts"][::-1])
    for transaction in loud["block"]["transactions"]:
        for key in ("hash", "from", "input"):
            transaction[key] = "0x" + transaction[key][2:].upper()
    assert same(decoded(loud), decoded(BLOCK))


def test_what_a_record_leaves_out_is_unknown():
    least = {key: LOOSE["transaction"][key] for key in ("hash", "from")}
    receipt = {"blockNumber": "0x5", "transactionIndex": 0}
    (row,) = decoded(
        {"transaction": least, "receipt": receipt}, chain_id=7
    ).transactions.to_pylist()
    known = {name: value for name, value in row.items() if value is not None}
    assert known == {
        "chain_id": 7,
        "block_number": 5,
        "tx_index": 0,
        "hash": least["hash"],
        "from_address": least["from"],
    }


def test_every_kind_of_record_survives_being_spelled_again():
    records = [
        BLOCK,
        changed(BLOCK, "receipts", GONE),
        LOOSE,
        {"chain_id": 1, "retract_above": 0},
        {"chain_id": 1, "timestamp": 5, "signals": {"volatility": "high"}},
    ]
    batch = decoded(*records)
    assert batch.records["kind"].to_pylist() == [0, 0, 1, 2, 3]
    assert same(decode_lines(encode_records(batch), source="file"), batch)


def test_simulated_traces_fit_their_transactions_and_change_nothing_else():
    plain, traced = (
        list(SimulatedChain(seed=1, traces=traces).blocks(5, incidents_at=range(5)))
        for traces in (False, True)
    )
    batch = decoded(*traced)
    assert batch.records["kind"].to_pylist() == [RecordKind.BLOCK] * 5
    assert not batch.transactions["call_count"].null_count
    assert set(batch.calls["call_type"].to_pylist()) >= {"CALL", "STATICCALL"}
    assert [changed(record, "traces", GONE) for record in traced] == plain


def test_both_routes_read_the_real_data_alike(real_data):
    for name in ("blocks/other-chains", "labelled/exploits", "labelled/arbitrage"):
        with gzip.open(real_data / f"{name}.jsonl.gz") as stream:
            lines = stream.readlines()
        assert spelled_if_regular(lines) is not None
        batch = decode_lines(lines, source="file")
        assert batch.records["cause"].null_count == len(lines)
        assert same(batch, decode_objects(map(json.loads, lines), source="file"))


SNIPPETS = [
    *(bytes([byte]) for byte in b'"{}[],: \t\r\n\\0129xXaF-.e\x00\xff'),
    *(b"", b"null", b"true", b"1.5", b'"to":null,', b'"logs":[],', b'"z":[{},-1.0,false],'),
    *(
        b"null,",
        b'"calls":null,',
        b'"calls":[{}],',
        b'"error":1,',
        b'"trace":null,',
        b'"traces":[],',
    ),
    *(b"\\u003c", b"\\ud800", b"\\u00", b'\\"', b'"token":1,', b'"authorizationList":null,'),
]


@settings(max_examples=600)
@given(st.sampled_from([LOOSE, BLOCK, FULL, GAPPED]), st.randoms(use_true_random=False))
def test_the_scanner_accepts_nothing_that_msgspec_reads_otherwise(record, rng):
    line = json.dumps(record | {"extra": [1, {"a": None}]}, separators=(",", ":")).encode()
    assert spelled_if_regular([line]) is not None
    for _ in range(rng.randint(1, 2)):
        at = rng.choice([n for n, byte in enumerate(line) if byte in b'"{}[],:']) + rng.randint(
            0, 1
        )
        line = line[:at] + rng.choice(SNIPPETS) + line[at + rng.choice([0, 0, 1, 2]) :]
    either = decoded(line)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decode, "spelled_if_regular", lambda _: None)
        assert same(either, decoded(line))
