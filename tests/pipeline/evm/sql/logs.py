"""Logs made from declarations, by an encoder that is not ours."""

from eth_abi import encode

from pipeline.evm.names.signatures import parse_declaration
from tests.storage import rig


def account(number):
    return f"0x{number:040x}"


def event(address, declaration, *values):
    signature = parse_declaration(f"event {declaration}")
    given = list(zip(signature.parameters, values, strict=True))
    topics = ["0x" + encode([p.type], [value]).hex() for p, value in given if p.indexed]
    data = encode(
        [p.type for p, _ in given if not p.indexed], [v for p, v in given if not p.indexed]
    )
    return {"address": address, "topics": [signature.key, *topics], "data": "0x" + data.hex()}


def transfer(token, sender, receiver, value):
    declaration = "Transfer(address indexed, address indexed, uint256)"
    return event(token, declaration, sender, receiver, value)


def ingest(grimoire, *transactions):
    """Store one loose transaction for each list of logs, in blocks 1, 2 and so on."""
    records = [rig.loose(str(n), n, logs=logs) for n, logs in enumerate(transactions, 1)]
    assert grimoire.ingest_records(records).new == len(records)
