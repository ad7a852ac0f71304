"""Write block records the way other tools would, and compare what is read back."""

import csv
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.sources.reading import Reading
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain
from storage.types.batch import Batch, RecordKind


def chain(blocks=4, transactions=12, **options):
    """Block records of chain 1, from block 100. Some amounts are wider than 64 bits."""
    options = {"seed": 4, "chain_id": 1, "first_block": 100, **options}
    records = list(SimulatedChain(transactions_per_block=transactions, **options).blocks(blocks))
    for number, record in enumerate(records):
        for transaction in record["block"]["transactions"][:1]:
            transaction["value"] = hex(10**26 + number + 1)
    return records


def read(*paths, chain_id=1, **options):
    return Batch.concat(list(Reading(paths, chain_id=chain_id, **options)))


def rejects(batch):
    return [r for r in batch.records.to_pylist() if r["kind"] == RecordKind.REJECT]


def facts(batch, *, without=()):
    """Every transaction with its logs, as plain values."""
    logs, rows = batch.logs.to_pylist(), batch.transactions.drop_columns(list(without)).to_pylist()
    offsets = batch.log_offsets.tolist()
    return [row | {"logs": logs[offsets[at] : offsets[at + 1]]} for at, row in enumerate(rows)]


def expected(records, **options):
    return facts(decode_objects(records, source="records"), **options)


def number(quantity):
    return None if quantity is None else int(quantity, 16)


def etl_tables(records):
    """The rows of ethereum-etl's four exports."""
    tables = {"blocks": [], "transactions": [], "receipts": [], "logs": []}
    for record in records:
        block = record["block"]
        tables["blocks"].append(_etl_block(block, any(r["logs"] for r in record["receipts"])))
        for tx, receipt in zip(block["transactions"], record["receipts"], strict=True):
            place = {
                "transaction_index": number(tx["transactionIndex"]),
                "block_hash": block["hash"],
                "block_number": number(block["number"]),
            }
            time = {"block_timestamp": number(block["timestamp"])}
            tables["transactions"].append({"hash": tx["hash"], **place, **_etl_call(tx), **time})
            place = {"transaction_hash": tx["hash"], **place}
            tables["receipts"].append(place | _etl_outcome(receipt))
            tables["logs"] += [
                {"log_index": number(log["logIndex"]), **place}
                | {key: log[key] for key in ("address", "data", "topics")}
                for log in receipt["logs"]
            ]
    return tables


def _etl_block(block, has_logs):
    return {
        "number": number(block["number"]),
        "hash": block["hash"],
        "parent_hash": block.get("parentHash"),
        "logs_bloom": "0x" + "0" * 511 + "08"[has_logs],
        "miner": block["miner"],
        "gas_limit": number(block.get("gasLimit")),
        "gas_used": number(block["gasUsed"]),
        "timestamp": number(block["timestamp"]),
        "transaction_count": len(block["transactions"]),
        "base_fee_per_gas": number(block.get("baseFeePerGas")),
    }


def _etl_call(tx):
    return {
        "nonce": number(tx["nonce"]),
        "from_address": tx["from"],
        "to_address": tx.get("to"),
        "value": number(tx["value"]),
        "gas": number(tx["gas"]),
        "gas_price": number(tx.get("gasPrice")),
        "input": tx["input"],
        "transaction_type": number(tx.get("type")),
    }


def _etl_outcome(receipt):
    return {
        "cumulative_gas_used": number(receipt.get("cumulativeGasUsed")),
        "gas_used": number(receipt["gasUsed"]),
        "contract_address": receipt.get("contractAddress"),
        "status": number(receipt.get("status")),
        "effective_gas_price": number(receipt.get("effectiveGasPrice")),
    }


def enriched_tables(records):
    """As `ethereumetl stream` and BigQuery have them: each receipt is in its transaction."""
    tables = etl_tables(records)
    for tx, receipt in zip(tables["transactions"], tables.pop("receipts"), strict=True):
        tx |= {f"receipt_{key}": receipt[key] for key in list(receipt)[4:]}
    return tables


def stream_items(records):
    return [
        {"type": name.removesuffix("s"), **row}
        for record in records
        for name, rows in enriched_tables([record]).items()
        for row in rows
    ]


def bigquery_tables(records, *, typed):
    """With `typed`, for Parquet; else for JSON, which quotes integers and leaves out nulls."""

    def cell(key, value):
        if key.endswith("timestamp"):
            time = datetime.fromtimestamp(value, UTC)
            return time if typed else f"{time:%Y-%m-%d %H:%M:%S} UTC"
        if typed:
            return Decimal(f"{value}.000000000") if key == "value" else value
        return str(value) if isinstance(value, int) else value

    return {
        name: [{k: cell(k, v) for k, v in row.items() if typed or v is not None} for row in rows]
        for name, rows in enriched_tables(records).items()
    }


def cryo_tables(records, *, binary=True):
    """cryo's default columns: no time or block hash outside the blocks, no created contract."""

    def raw(text):
        return bytes.fromhex(text[2:]) if binary and text is not None else text

    etl, chain = enriched_tables(records), {"chain_id": records[0]["chain_id"]}
    place = ("block_number", "transaction_index")
    blocks = [
        {"block_hash": raw(b["hash"]), "author": raw(b["miner"]), "block_number": b["number"]}
        | {key: b[key] for key in ("gas_used", "timestamp", "base_fee_per_gas")}
        for b in etl["blocks"]
    ]
    transactions = [
        {key: t[key] for key in (*place, "nonce", "transaction_type")}
        | {key: raw(t[key]) for key in ("from_address", "to_address", "input")}
        | {"transaction_hash": raw(t["hash"]), "value_binary": raw(f"0x{t['value']:064x}")}
        | {"value_string": str(t["value"]), "value_f64": float(t["value"]), "gas_limit": t["gas"]}
        | {"gas_price": _paid(t)}
        | {"gas_used": t["receipt_gas_used"], "success": _truth(t["receipt_status"])}
        for t in etl["transactions"]
    ]
    logs = [
        {key: log[key] for key in (*place, "log_index")}
        | {key: raw(log[key]) for key in ("transaction_hash", "address", "data")}
        | {f"topic{at}": raw([*log["topics"], *[None] * 4][at]) for at in range(4)}
        for log in etl["logs"]
    ]
    tables = {"blocks": blocks, "transactions": transactions, "logs": logs}
    return {name: [row | chain for row in rows] for name, rows in tables.items()}


def _paid(transaction):
    paid = transaction["receipt_effective_gas_price"]
    return transaction["gas_price"] if paid is None else paid


def _truth(status):
    return None if status is None else bool(status)


def csv_text(rows, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n", **dialect})
    writer.writerows([rows[0]] if rows else [])
    writer.writerows([",".join(v) if isinstance(v, list) else v for v in r.values()] for r in rows)
    return text.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_tables(folder, tables, form="csv", name="{}"):
    folder.mkdir(parents=True, exist_ok=True)
    for table, rows in tables.items():
        path = folder / f"{name.format(table)}.{form}"
        if form == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path, compression="lz4")
        else:
            path.write_text({"csv": csv_text, "jsonl": json_lines, "json": json.dumps}[form](rows))
    return folder
