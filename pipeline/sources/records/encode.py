"""Spell a batch as records again, so that any format can be sent to Kafka."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import msgspec

from pipeline.sources.records.frames import nest
from storage.types.batch import PRICE_SIGNAL, Batch, RecordKind

Row = Mapping[str, Any]


def encode_records(batch: Batch) -> Iterator[bytes]:
    """Yield one JSON line, with no newline, a record or loose transaction. Rejects are left out."""
    for position, record in enumerate(batch.records.to_pylist()):
        for spelled in _spell(record, batch.slice(position, position + 1)):
            yield msgspec.json.encode({"chain_id": record["chain_id"], **spelled})


def _spell(record: Row, part: Batch) -> Iterator[Row]:
    kind, time = record["kind"], _known(timestamp=record["timestamp"])
    if kind == RecordKind.RETRACT:
        yield {"retract_above": record["block_number"]}
    elif kind == RecordKind.SIGNALS and record["signals"].startswith(PRICE_SIGNAL):
        yield time | msgspec.json.decode(record["signals"])
    elif kind == RecordKind.SIGNALS:
        yield {**time, "signals": msgspec.Raw(record["signals"])}
    elif kind == RecordKind.TOKEN:
        yield {**time, "token": msgspec.Raw(record["token"])}
    elif kind == RecordKind.TRACE:
        yield time | _lone_trace(part)
    elif kind == RecordKind.LOOSE:
        for (transaction, receipt), trace in zip(_pairs(part), _traces(part), strict=True):
            yield {**time, "transaction": transaction, "receipt": receipt, **_known(trace=trace)}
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
        traces = _known(traces=_traces(part) if part.calls.num_rows else None)
        yield {"block": block, "receipts": [pair[1] for pair in pairs], **traces}


def _traces(part: Batch) -> list[Row | None]:
    calls, bounds = part.calls.to_pylist(), pairwise(part.offsets["calls"].tolist())
    return [nest(calls[start:stop]) if stop > start else None for start, stop in bounds]


def _lone_trace(part: Batch) -> dict[str, Any]:
    (row,) = part.transactions.to_pylist()
    # The row has the root's whole input, which may be all that finds its transaction.
    trace = nest(part.calls.to_pylist()) | {"input": row["input"]}
    told = _known(trace=trace, transactionHash=row["hash"], blockHash=row["block_hash"])
    return told | _quantities(blockNumber=row["block_number"], transactionIndex=row["tx_index"])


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
            mint=row["mint"],
        )
        if row["authorizations"]:
            transaction["authorizationList"] = msgspec.Raw(row["authorizations"])
        # Only the sum of the extra fees is kept, and `l1Fee` is the part that is added as it is.
        receipt = _quantities(status=row["status"], gasUsed=row["gas_used"], l1Fee=row["extra_fee"])
        receipt |= _known(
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
