"""Traces, tokens and further fees in records."""

import gzip
import json

import msgspec
import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.sources.records import decode_lines, decode_objects, encode_records
from pipeline.sources.records.regular import spelled_if_regular
from storage.types.batch import RecordKind
from tests.pipeline.sources.records.test_decode import GONE, changed, same

A, B, C, ECRECOVER = "0x" + "a1" * 20, "0x" + "b2" * 20, "0x" + "c3" * 20, f"0x{1:040x}"
HASH = "0x" + "12" * 32


def frame(kind, sender, to, *calls, **more):
    return {"type": kind, "from": sender, "to": to, **more} | ({"calls": calls} if calls else {})


TRACE = frame(
    "CALL",
    *(A, B),
    frame("STATICCALL", B, ECRECOVER),
    frame("DELEGATECALL", B, C, value="0x5", input="0x" + "AB" * 300),
    frame(
        "CALL",
        *(B, C),
        frame("CREATE2", C, A, frame("SELFDESTRUCT", A, C, value=1), input="0x60"),
        error="execution reverted",
        revertReason='said "no"\n',
    ),
    frame("CALL", B, ECRECOVER, value="0x2", error=""),
    frame("CREATE", B, A, error="out of gas"),
    value="0x5",
    input="0x1122334455",
)
TRANSACTION = {"hash": HASH, "from": A, "to": B, "value": 5, "input": "0x1122334455"}
TRANSACTION |= {"blockNumber": 7, "transactionIndex": 0}
LOOSE = {"chain_id": 1, "transaction": TRANSACTION, "receipt": {"gasUsed": 3_000_001}}
TRACED = json.loads(json.dumps(LOOSE | {"trace": TRACE}))
OTHERS = [TRANSACTION | {"hash": f"0x{n:064x}", "transactionIndex": n} for n in (1, 2)]
BLOCK = {
    "chain_id": 1,
    "block": {"number": 7, "hash": HASH, "transactions": [TRANSACTION, *OTHERS]},
    "receipts": [{}, {}, {}],
    "traces": [TRACED["trace"], None, frame("CALL", A, B, value=5)],
}


def decoded(*records):
    """Decode as text and as objects, which must agree, and survive being spelled again."""
    batch = decode_lines([json.dumps(record).encode() for record in records], source="file")
    objects = decode_objects(records, source="file")
    again = decode_lines(encode_records(batch), source="file")
    for other in (objects, again):
        assert other.transactions.equals(batch.transactions)
        assert other.calls.equals(batch.calls)
    assert objects.records["kind"].equals(batch.records["kind"])
    return batch


def nested(depth):
    root = inner = frame("CALL", A, B, value=5)
    for _ in range(depth):
        inner["calls"] = [frame("CALL", B, B)]
        (inner,) = inner["calls"]
    return root


def causes(batch):
    return batch.records["cause"].drop_null().to_pylist()


def test_a_frame_becomes_rows_that_no_dialect_shows_in():
    assert spelled_if_regular([json.dumps(TRACED).encode()]) is not None
    assert [tuple(row.values()) for row in decoded(TRACED).calls.to_pylist()] == [
        (0, 0, "CALL", A, B, "5", "0x11223344", None, False),
        (1, 1, "DELEGATECALL", B, C, "0", "0x" + "ab" * 260, None, False),
        (2, 1, "CALL", B, C, "0", "0x", "execution reverted", True),
        (3, 2, "CREATE", C, A, "0", "0x", None, True),
        (4, 3, "SELFDESTRUCT", A, C, "1", "0x", None, True),
        (5, 1, "CALL", B, ECRECOVER, "2", "0x", None, False),
        (6, 1, "CREATE", B, None, "0", "0x", "out of gas", True),
    ]


def test_a_precompile_stays_as_a_root_or_as_a_caller():
    inner = frame("CALL", ECRECOVER, ECRECOVER, frame("CALL", ECRECOVER, B))
    batch = decoded({"chain_id": 1, "trace": frame("CALL", A, ECRECOVER, inner)})
    assert batch.calls["depth"].to_pylist() == [0, 1, 2]


def test_a_null_is_an_untraced_transaction():
    records = BLOCK, LOOSE, LOOSE | {"trace": None}, TRACED
    assert spelled_if_regular([json.dumps(record).encode() for record in records]) is not None
    batch = decoded(*records)
    assert batch.transactions["call_count"].to_pylist() == [7, None, 1, None, None, 7]
    assert not causes(batch)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("", "0x", "call 0: Expected `object`"),
        (".calls", {}, "call 0: Expected `array"),
        (".calls.1", None, "call 2: Expected `object`"),
        (".calls.1.type", "JUMP", "call 2: type 'JUMP' is no call"),
        (".calls.1.type", GONE, "call 2: type is missing"),
        (".calls.1.to", GONE, "call 2: to is missing"),
        (".calls.1.from", "0x12", "call 2: from is not 20 bytes"),
        (".calls.1.value", "-1", "call 2: value is not a whole number"),
        (".calls.1.input", "0xzz", "call 2: input is not 0x hex"),
        (".calls.1.error", 3, "call 2: Expected `str | null`"),
        (".from", C, f"its root call has from {C}, but the transaction has {A}"),
        (".to", C, "its root call has to"),
        (".value", 6, "its root call has value 6"),
        (".input", "0x99999999", "its root call has selector"),
    ],
)
def test_a_bad_trace_is_rejected_and_its_transaction_kept(path, value, cause):
    batch = decoded(changed(BLOCK, f"traces.0{path}", value), TRACED)
    kinds = [RecordKind.BLOCK, RecordKind.REJECT, RecordKind.LOOSE]
    assert batch.records["kind"].to_pylist() == kinds
    assert batch.records["line"].to_pylist() == [1, 1, 2]
    assert causes(batch)[0].startswith(f"the trace of {HASH} is refused: {cause}")
    assert batch.transactions["call_count"].to_pylist() == [None, None, 1, 7]
    assert batch.calls[1:].equals(decoded(TRACED).calls)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"traces": [None]}, "1 traces for 3 transactions"),
        ({"traces": {}}, "takes a list"),
        ({"trace": TRACE}, "takes a list"),
    ],
)
def test_traces_that_are_not_parallel_to_their_block_are_all_refused(change, cause):
    batch = decoded(BLOCK | change)
    assert batch.transactions["call_count"].to_pylist() == [None] * 3
    assert [cause in told for told in causes(batch)] == [True]


def test_calls_may_go_as_deep_as_in_the_evm_and_no_deeper():
    deepest, deeper = (LOOSE | {"trace": nested(depth)} for depth in (1_025, 1_026))
    assert decoded(deepest).calls["depth"].to_pylist() == list(range(1_026))
    endless = frame("CALL", A, B, value=5)
    endless["calls"] = [endless, endless]
    unspellable = [LOOSE | {"trace": trace} for trace in (nested(50_000), endless)]
    for batch in (decoded(deeper), *(decode_objects([r], source="") for r in unspellable)):
        assert batch.transactions["call_count"].to_pylist() == [None]
        assert ["limit of 1,024" in cause for cause in causes(batch)] == [True]


@pytest.mark.parametrize("form", ["lines", "array", "pretty", "objects"])
def test_the_deepest_trace_is_stored_from_every_form(tmp_path, form):
    record = LOOSE | {"trace": nested(1_025)}
    golem, path = Grimoire(tmp_path / "store", config=GolemConfig()), tmp_path / "in.json"
    text = msgspec.json.encode([record] if form == "array" else record)
    path.write_bytes(msgspec.json.format(text, indent=1) if form == "pretty" else text)
    result = golem.ingest_records([record]) if form == "objects" else golem.ingest(path)
    assert (result.new, result.rejected) == (1, 0)
    assert golem.store.find([HASH]).calls["depth"].to_pylist() == list(range(1_026))


def test_a_trace_alone_stands_in_for_its_transaction():
    bare = {"chain_id": 1, "trace": TRACE}
    placed = bare | {"transactionHash": HASH, "blockNumber": "0x7", "transactionIndex": 2}
    creation = {"chain_id": 1, "trace": frame("CREATE", A, C, input="0x6000")}
    batch = decoded(bare, placed, creation, {"chain_id": 1, "trace": frame("CALL", A, None)})
    assert batch.records["kind"].to_pylist() == [RecordKind.TRACE] * 3 + [RecordKind.REJECT]
    assert batch.records["block_number"].to_pylist() == [None, 7, None, None]
    rows = [{k: v for k, v in r.items() if v is not None} for r in batch.transactions.to_pylist()]
    root = {"chain_id": 1, "from_address": A, "to_address": B, "value": "5", "call_count": 7}
    root |= {"input": "0x1122334455"}
    assert rows[:2] == [root, root | {"hash": HASH, "block_number": 7, "tx_index": 2}]
    assert (rows[2].get("to_address"), rows[2]["input"]) == (None, "0x6000")


def test_a_token_is_a_record():
    token = {"address": A.upper(), "symbol": "Ünï", "decimals": 6}
    bad = [token | change for change in ({"address": "0x1"}, {"decimals": 256}, {"name": 1})]
    batch = decoded(*({"chain_id": 1, "token": each} for each in (token, *bad)))
    assert batch.records["kind"].to_pylist() == [RecordKind.TOKEN] + [RecordKind.REJECT] * 3
    assert json.loads(batch.records["token"][0].as_py()) == token | {"address": A, "name": None}
    assert same(decode_lines(encode_records(batch), source="file"), batch.slice(0, 1))
    assert not causes(decoded(LOOSE | {"token": "a producer's own key"}))


OPERATOR = {"l1Fee": 100, "operatorFeeScalar": 2, "operatorFeeConstant": 10}


@pytest.mark.parametrize(
    ("receipt", "fee"),
    [
        ({}, None),
        ({"gasUsedForL1": "0x10"}, None),
        ({"blobGasUsed": "0x0", "blobGasPrice": "0x1"}, None),
        ({"blobGasUsed": "0x20000", "blobGasPrice": "0x3"}, "393216"),
        ({"l1Fee": "0x64"}, "100"),
        (OPERATOR, "116"),
        (
            OPERATOR | {"daFootprintGasScalar": 400, "blobGasUsed": 9, "blobGasPrice": 1},
            "600000310",
        ),
        ({"l1Fee": "0x64", "tokenRatio": "0xfa0"}, "0"),
    ],
)
def test_the_extra_fee_is_what_gas_does_not_cover(receipt, fee):
    batch = decoded(LOOSE, LOOSE | {"receipt": LOOSE["receipt"] | receipt})
    assert batch.transactions["extra_fee"].to_pylist() == [None, fee]


def test_a_mint_and_authorizations_are_kept():
    signed = {"chainId": "0x1", "address": C, "nonce": "0x0", "yParity": "0x1"}
    signed |= {"r": "0xa", "s": "0xb"}
    respelled = {"chainId": 1, "address": C.upper(), "nonce": 0, "v": 1, "r": "0x0A", "s": 11}
    changes = [{"authorizationList": each} for each in ([], None, [signed, respelled])]
    batch = decoded(*(LOOSE | {"transaction": TRANSACTION | c} for c in [*changes, {"mint": 3}]))
    listed = json.dumps([signed] * 2, separators=(",", ":"))
    assert batch.transactions["authorizations"].to_pylist() == [None, None, listed, None]
    assert batch.transactions["mint"].to_pylist() == [None, None, None, "3"]


def test_both_routes_take_every_real_trace_alike(real_data):
    for name in ("other-chains", "exploits"):
        with gzip.open(real_data / f"traced/{name}.jsonl.gz") as stream:
            lines = stream.readlines()
        assert spelled_if_regular(lines) is not None
        batch = decode_lines(lines, source="file")
        assert not causes(batch)
        assert not batch.transactions["call_count"].null_count
        assert same(batch, decode_objects(map(json.loads, lines), source="file"))
