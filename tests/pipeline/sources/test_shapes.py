"""Whatever a real chain can produce is stored, and the same by every route."""

import json

import pytest

from tests.pipeline.sources.exporters import (
    cryo_tables,
    etl_tables,
    facts,
    json_lines,
    read,
    rejects,
    write_tables,
)
from tests.pipeline.sources.node.following import follower
from tests.pipeline.sources.node.provider import Provider

ABSENT = object()
ALICE, BOB, ZERO = "0x" + "a1" * 20, "0x" + "b2" * 20, "0x" + "00" * 20
TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
PARTIES = [f"0x{ALICE[2:]:0>64}", f"0x{BOB[2:]:0>64}"]
FEE_CAPS = {"maxFeePerGas": "0x20", "maxPriorityFeePerGas": "0x1", "gasPrice": ABSENT}
UNPAID = {"gasUsed": "0x0", "effectiveGasPrice": "0x0"}


def word(number):
    return f"0x{number:064x}"


def logs(*shapes):
    return {"logs": [{"address": BOB, "topics": t, "data": data} for t, data in shapes]}


# Each: what differs in the transaction, what differs in the receipt, and what must be stored.
SHAPES = {
    "legacy, with no type": ({"type": ABSENT}, {}, {"tx_type": None, "gas_price": "17"}),
    "access list": (
        {"type": "0x1", "accessList": [{"address": BOB, "storageKeys": [word(1)]}]},
        {},
        {"tx_type": 1},
    ),
    "fee caps": ({"type": "0x2", **FEE_CAPS}, {}, {"tx_type": 2, "gas_price": "17"}),
    "blobs": (
        {"type": "0x3", **FEE_CAPS, "maxFeePerBlobGas": "0x1", "blobVersionedHashes": [word(9)]},
        {"blobGasUsed": "0x20000", "blobGasPrice": "0x1"},
        {"tx_type": 3, "gas_used": 21000},
    ),
    "authorizations": (
        {"type": "0x4", **FEE_CAPS, "authorizationList": [{"chainId": "0x0", "address": BOB}]},
        {},
        {"tx_type": 4, "chain_id": 1},
    ),
    "a creation that emits logs": (
        {"to": None, "input": "0x6080"},
        {"contractAddress": BOB, **logs(([word(1)], "0x"))},
        {"to_address": None, "log_count": 1},
    ),
    "a creation with no `to` key": ({"to": ABSENT}, {}, {"to_address": None}),
    "OP-stack deposit": (
        {"type": "0x7e", "gasPrice": ABSENT, "mint": "0x5", "sourceHash": word(2), "v": "0x0"},
        {"effectiveGasPrice": "0x0", "depositNonce": "0x7", "l1FeeScalar": "0.684"},
        {"tx_type": 126, "gas_price": "0"},
    ),
    "Arbitrum retry": ({"type": "0x68", "ticketId": word(3)}, {}, {"tx_type": 104}),
    "Arbitrum submission": ({"type": "0x69", "retryData": "0x"}, {}, {"tx_type": 105}),
    "Arbitrum internal": (
        {"type": "0x6a", "gas": "0x0", "gasPrice": "0x0"},
        UNPAID,
        {"tx_type": 106, "gas": 0, "gas_used": 0, "gas_price": "0"},
    ),
    "Polygon state sync": (
        {"from": ZERO, "to": ZERO, "gas": "0x0", "gasPrice": "0x0"},
        UNPAID | logs(([word(4)], "0x")),
        {"from_address": ZERO, "log_count": 1},
    ),
    "null effective price": ({}, {"effectiveGasPrice": None}, {"gas_price": "16"}),
    "null status": ({}, {"status": None}, {"status": None}),
    "before Byzantium": ({}, {"status": ABSENT, "root": word(5)}, {"status": None}),
    "reverted": ({}, {"status": "0x0"}, {"status": 0, "log_count": 0}),
    "NFT transfer": ({}, logs(([TRANSFER, *PARTIES, word(77)], "0x")), {"log_count": 1}),
    "anonymous log": ({}, logs(([], "0x01")), {"log_count": 1}),
    "over 18.44 ETH": ({"value": hex(2**64 + 1)}, {}, {"value": "18446744073709551617"}),
    "the largest amount": (
        {"value": hex(2**256 - 1)},
        logs(([TRANSFER, *PARTIES], word(2**256 - 1))),
        {"value": str(2**256 - 1)},
    ),
    "600 KB of log data": ({}, logs(([word(6)], "0x" + "5a" * 600_000)), {"log_count": 1}),
    "5 MB of input": ({"input": "0x" + "c3" * 5_000_000}, {}, {"input": "0x" + "c3" * 5_000_000}),
    "mixed case": ({"to": "0x" + "B2" * 20}, {}, {"to_address": BOB}),
}


def one_block():
    transactions, receipts, log_count = [], [], 0
    for index, (in_transaction, in_receipt, _) in enumerate(SHAPES.values()):
        place = {"blockHash": word(500), "blockNumber": "0x7", "transactionIndex": hex(index)}
        transaction = place | {"hash": word(1000 + index), "from": ALICE, "to": BOB, "type": "0x0"}
        transaction |= {"nonce": hex(index), "value": "0x1", "input": "0x", "gas": "0x7530"}
        receipt = place | {"transactionHash": transaction["hash"], "status": "0x1", "logs": []}
        receipt |= {"gasUsed": "0x5208", "effectiveGasPrice": "0x11"} | in_receipt
        receipt["logs"] = [
            log | {"logIndex": hex(at)} for at, log in enumerate(receipt["logs"], log_count)
        ]
        log_count += len(receipt["logs"])
        transactions.append(present(transaction | {"gasPrice": "0x10"} | in_transaction))
        receipts.append(present(receipt))
    block = {"number": "0x7", "hash": word(500), "timestamp": "0x65000000", "miner": ZERO}
    block |= {"gasUsed": hex(21000 * (len(SHAPES) - 2)), "transactions": transactions}
    return {"chain_id": 1, "block": block, "receipts": receipts}


def present(fields):
    return {key: value for key, value in fields.items() if value is not ABSENT}


RECORD = one_block()


ROUTES = {
    "records": lambda folder: (folder / "a").write_text(json_lines([RECORD])),
    "replies": lambda folder: (folder / "a").write_text(
        json.dumps([RECORD["block"], RECORD["receipts"]])
    ),
    "etl csv": lambda folder: write_tables(folder, etl_tables([RECORD])),
    "etl json": lambda folder: write_tables(folder, etl_tables([RECORD]), "jsonl"),
    "cryo": lambda folder: write_tables(folder, cryo_tables([RECORD]), "parquet"),
}


@pytest.fixture(scope="module", params=ROUTES)
def rows(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    ROUTES[request.param](folder)
    batch = read(folder)
    assert rejects(batch) == []
    return dict(zip(SHAPES, facts(batch), strict=True))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_is_read_from_files(rows, shape):
    _, in_receipt, wanted = SHAPES[shape]
    assert {key: rows[shape][key] for key in wanted} == wanted
    found = [([log[f"topic{at}"] for at in range(4)], log["data"]) for log in rows[shape]["logs"]]
    given = in_receipt.get("logs", [])
    assert found == [([*log["topics"], *[None] * 4][:4], log["data"]) for log in given]


def test_every_shape_is_followed_scored_and_stored(tmp_path):
    provider, grimoire = Provider([RECORD]), follower(tmp_path)
    try:
        assert grimoire.follow(provider.url, from_block=7, to_block=7).gaps == ()
    finally:
        provider.close()
    hashes = [transaction["hash"] for transaction in RECORD["block"]["transactions"]]
    stored = grimoire.store.find(hashes).transactions.to_pylist()
    for row, (_, _, wanted) in zip(stored, SHAPES.values(), strict=True):
        assert {key: row[key] for key in wanted} == wanted
        assert 0 <= row["score"] <= 1
    query = "SELECT value::VARCHAR FROM token_transfers ORDER BY log_index"
    assert grimoire.store.sql(query).rows[-1] == (str(2**256 - 1),)
