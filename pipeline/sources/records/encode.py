"""Spell a batch as records again, so that any format can be sent to Kafka."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from storage.types.batch import Batch, RecordKind

Row = Mapping[str, Any]


def encode_records(batch: Batch) -> Iterator[bytes]:
    """Yield one JSON line, with no newline, a block or loose transaction. Rejects are left out."""
    for position, record in enumerate(batch.records.to_pylist()):
        for spelled in _spell(record, batch.slice(position, position + 1)):
            yield msgspec.json.encode({"chain_id": record["chain_id"], **spelled})


def _spell(record: Row, part: Batch) -> Iterator[Row]:
    kind, time = record["kind"], _known(timestamp=record["timestamp"])
    if kind == RecordKind.RETRACT:
        yield {"retract_above": record["block_number"]}
    elif kind == RecordKind.SIGNALS:
        yield {**time, "signals": msgspec.Raw(record["signals"])}
    elif kind == RecordKind.LOOSE:
        for transaction, receipt in _pairs(part):
            yield {**time, "transaction": transaction, "receipt": receipt}
    elif kind == RecordKind.BLOCK:
        pairs = list(_pairs(part))
        block = _known(hash=record["block_hash"], parentHash=record["parent_hash"]) | _quantities(
            number=record["block_number"],
            timestamp=record["timestamp"],
            gasUsed=record["gas_used"],
            gasLimit=record["gas_limit"],
            baseFeePerGas=record["base_fee_per_gas"],
        )
        block |= _known(miner=record["miner"], transactions=[pair[0] for pair in pairs])
        yield {"block": block, "receipts": [pair[1] for pair in pairs]}


def _pairs(part: Batch) -> Iterator[tuple[Row, Row]]:
    logs = [_log(log) for log in part.logs.to_pylist()]
    for row, start in zip(part.transactions.to_pylist(), part.log_offsets.tolist(), strict=False):
        transaction = {"from": row["from_address"], "to": row["to_address"]}
        transaction |= _known(hash=row["hash"], input=row["input"], blockHash=row["block_hash"])
        transaction |= _quantities(
            blockNumber=row["block_number"],
            transactionIndex=row["tx_index"],
            nonce=row["nonce"],
            value=row["value"],
            gas=row["gas"],
            gasPrice=row["gas_price"],
            type=row["tx_type"],
        )
        receipt = _quantities(status=row["status"], gasUsed=row["gas_used"]) | _known(
            transactionHash=row["hash"],
            contractAddress=row["contract_address"],
            logs=None if row["log_count"] is None else logs[start : start + row["log_count"]],
        )
        yield transaction, receipt


def _log(log: Row) -> Row:
    topics = [topic for place in range(4) if (topic := log[f"topic{place}"])]
    fields = _known(address=log["address"], topics=topics, data=log["data"])
    return fields | _quantities(logIndex=log["log_index"])


def _known(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _quantities(**fields: int | str | None) -> dict[str, Any]:
    return {name: hex(int(value)) for name, value in fields.items() if value is not None}
