"""The JSON Schema says what the decoder does."""

import copy
import json
from importlib.resources import files

import pytest
from jsonschema import Draft202012Validator

from pipeline.sources.records import decode_objects
from storage.types.batch import RecordKind
from tests.pipeline.stream.support import blocks
from tests.support import read_records

SCHEMA = json.loads(files("pipeline.stream").joinpath("record.schema.json").read_text())
is_valid = Draft202012Validator(SCHEMA).is_valid

LEAST = {
    "hash": "0x" + "ab" * 32,
    "from": "0x" + "cd" * 20,
    "blockNumber": 5,
    "transactionIndex": 0,
}
LOG = {"address": "0x" + "ef" * 20, "topics": ["0x" + "12" * 32], "data": "0x00"}
FRAME = {"type": "CALL", "from": LEAST["from"], "to": LOG["address"]}
SOUND = {
    "block": blocks(1, transactions_per_block=3)[0],
    "loose": {"chain_id": 1, "transaction": LEAST, "receipt": {"status": "0x1", "logs": [LOG]}},
    "retraction": {"chain_id": 1, "retract_above": 19_000_000},
    "signals": {"chain_id": 1, "timestamp": 1_700_000_000, "signals": {"volatility": "high"}},
    "traced": blocks(1, transactions_per_block=3, traces=True)[0],
    "trace": {"chain_id": 1, "blockNumber": 5, "trace": FRAME | {"calls": [dict(FRAME)]}},
    "loose and traced": {"chain_id": 1, "transaction": LEAST, "trace": FRAME},
    "token": {"chain_id": 1, "token": {"address": LOG["address"], "decimals": 6}},
}
GONE = object()


def is_stored(record):
    return RecordKind.REJECT not in decode_objects([record], source="").records["kind"].to_pylist()


def test_the_schema_is_one():
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("kind", SOUND)
def test_each_kind_of_record_is_valid(kind):
    assert is_valid(SOUND[kind] | {"a key from the future": 1})
    assert is_stored(SOUND[kind])


def test_real_records_are_valid(real_data):
    paths = (
        "blocks/other-chains.jsonl.gz",
        "labelled/protocols.jsonl.gz",
        "traced/exploits.jsonl.gz",
    )
    records = [record for path in paths for record in read_records(real_data / path)[::16]]
    assert len(records) > 30
    assert all(map(is_valid, records))


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("block", ["chain_id"], GONE),
        ("block", ["retract_above"], 1),
        ("block", ["block", "hash"], "0x12"),
        ("block", ["block", "number"], GONE),
        ("block", ["block", "transactions", 0], "0x" + "ab" * 32),
        ("loose", ["transaction", "from"], GONE),
        ("loose", ["transaction", "transactionIndex"], GONE),
        ("loose", ["transaction", "value"], "4.7E+18"),
        ("loose", ["transaction", "value"], -1),
        ("loose", ["transaction", "input"], "0xabc"),
        ("loose", ["receipt", "logs", 0, "topics"], LOG["topics"] * 5),
        ("loose", ["receipt", "logs", 0, "address"], GONE),
        ("retraction", ["retract_above"], None),
        ("signals", ["signals", "volatility"], ["high"]),
        ("traced", ["traces", 0], "0x"),
        ("trace", ["trace", "calls", 0, "type"], "JUMP"),
        ("trace", ["trace", "calls", 0, "to"], GONE),
        ("trace", ["blockNumber"], "soon"),
        ("trace", ["token"], SOUND["token"]["token"]),
        ("token", ["token", "decimals"], 256),
        ("token", ["token", "address"], GONE),
        ("loose", ["receipt", "l1Fee"], "1.5"),
        ("loose", ["transaction", "authorizationList"], [{}]),
    ],
)
def test_what_the_decoder_rejects_is_invalid(kind, path, value):
    record = parent = copy.deepcopy(SOUND[kind])
    for key in path[:-1]:
        parent = parent[key]
    if value is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    assert not is_stored(record)
    assert not is_valid(record)
