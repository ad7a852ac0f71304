"""Files that the tools themselves wrote."""

import gzip
import json
import re

import pytest

from pipeline.core.errors import InputError
from pipeline.evm.facts import Facts
from pipeline.sources.records import decode_objects
from storage.types.batch import RecordKind
from tests.pipeline.sources.exporters import facts, read, rejects

TWINS = {
    "cryo-parquet": [25215353, 25215354, 25215355, 25215356, 25215357],
    "ethereum-etl-json/stream": [1755634, 1755635, 17173049, 17173050],
    "json-rpc/results/ethereum": [1000000, 4369999, 18500000],
    "json-rpc/replies/22244135": [22244135],
}


@pytest.fixture(scope="module")
def formats(real_data):
    return real_data / "formats"


@pytest.fixture(scope="module")
def mainnet(real_data):
    """The lines of the real blocks, by height."""
    with gzip.open(real_data / "blocks/mainnet.jsonl.gz") as lines:
        return {int(re.search(rb'"number": ?"(\w+)"', line)[1], 16): line for line in lines}


def as_records(mainnet, heights):
    return decode_objects([json.loads(mainnet[height]) for height in heights], source="mainnet")


@pytest.mark.parametrize("folder", TWINS)
def test_an_export_gives_the_same_facts_and_fingerprints_as_the_records(formats, mainnet, folder):
    batch, twin = read(formats / folder), as_records(mainnet, TWINS[folder])
    assert batch.records["block_number"].to_pylist() == TWINS[folder]
    assert set(batch.records["kind"].to_pylist()) == {RecordKind.BLOCK}
    assert facts(batch) == facts(twin)
    assert Facts.of(batch).behaviour_id.tolist() == Facts.of(twin).behaviour_id.tolist()


def test_no_other_export_has_logs_of_a_block_in_the_records(formats, mainnet):
    rows = read(formats).transactions.to_pylist()
    heights = {r["block_number"] for r in rows if r["chain_id"] == 1 and r["log_count"] is not None}
    assert heights & set(mainnet) == {h for twins in TWINS.values() for h in twins} - {1755634}


def test_transactions_alone_have_the_amounts_of_the_records(formats, mainnet):
    batch = read(formats / "ethereum-etl-csv/blocks_with_transactions_and_withdrawals")
    unknown = ["gas_used", "status", "contract_address", "log_count"]
    twin = as_records(mainnet, [17173049, 17173050]).transactions
    assert batch.transactions.drop_columns(unknown) == twin.drop_columns(unknown)
    assert batch.transactions["log_count"].null_count == 298


def test_one_block_as_csv_json_and_single_receipts(formats):
    csv = formats / "ethereum-etl-csv/mainnet-483920"
    as_json = [csv / "expected_transactions.csv", formats / "ethereum-etl-json/export-483920"]
    replies = formats.glob("json-rpc/replies/web3*")
    assert [row["log_count"] for row in facts(read(csv))] == [1, 1, 0, 0]
    assert facts(read(csv)) == facts(read(*as_json)) == facts(read(*replies))


@pytest.mark.parametrize(
    ("folder", "chain_id", "transactions", "logs"),
    [
        ("json-rpc/results/arbitrum", 42161, 5, 18),
        ("json-rpc/polygon-state-sync", 137, 2, 6),
        ("json-rpc/replies/22244135", 1, 125, 176),
        ("bigquery-csv/lookalike", 1, 100, 0),
    ],
)
def test_the_chain_comes_from_the_data(formats, folder, chain_id, transactions, logs):
    batch = read(formats / folder, chain_id=None)
    assert batch.transactions["chain_id"].to_pylist() == [chain_id] * transactions
    assert (len(batch.logs), rejects(batch)) == (logs, [])


def test_an_empty_receipt_list_leaves_the_logs_unknown(formats):
    assert read(formats / "json-rpc/results/cronos").transactions["log_count"].to_pylist() == [None]


def test_what_a_spreadsheet_spoiled_is_refused(formats):
    batch = read(formats / "bigquery-csv/via-spreadsheet/transactions.csv")
    cause = {reject["line"]: reject["cause"] for reject in rejects(batch)}[3]
    assert "column value: '4.7E+18' has lost digits" in cause
    assert "column block_timestamp: '8/1/2021 0:22:32' could be day first or month" in cause
    assert len(batch.transactions) == 0


def test_logs_alone_say_what_is_missing(formats):
    with pytest.raises(InputError, match=r"17,096 logs .* transactions of blocks 18426253 to"):
        read(*formats.glob("cryo-parquet/*example*"))
