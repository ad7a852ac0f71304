"""JSON objects of any exporter, and a node's saved replies, sorted into the tables."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.sources.exports.cells import text_of
from pipeline.sources.exports.columns import Dataset, Layout, layout_of
from pipeline.sources.exports.rows import Rows, read_rows
from pipeline.sources.exports.spellings import LocaleHints
from pipeline.sources.files.lines import Problem
from pipeline.sources.traces.replies import Traced
from pipeline.sources.traces.saved import TRACE_KEYS, Traces, saved_traces

Item = dict[str, Any]

NOT_KNOWN = "this JSON is not a record, block, transaction, receipt or log"
_OTHER_ITEMS = ("token_transfer", "contract", "token")


def is_item(keys: Collection[str]) -> bool:
    holders = {"result", "jsonrpc", "response", "transactions", "logs", *TRACE_KEYS}
    return not holders.isdisjoint(keys) or layout_of(tuple(keys)) is not None


def is_refused(keys: Collection[str]) -> bool:
    layout = layout_of(tuple(keys))
    return bool(layout and layout.fault and layout.dataset is Dataset.OTHER)


def read_items(
    values: Iterable[tuple[int, Any]], hints: LocaleHints
) -> Iterator[Rows | Problem | Layout | Traces]:
    """Read parsed JSON values, each with its line."""
    groups: dict[Layout, tuple[list[int], list[Item]]] = {}
    by_keys: dict[tuple[str, ...], tuple[list[int], list[Item]]] = {}
    problems, traces = [], Traces()
    for line, value in values:
        for item in _items_in(value):
            if isinstance(item, str):
                problems.append(Problem(line, item))
                continue
            if isinstance(item, Traced):
                traces.found.append((line, item))
                continue
            keys = tuple(item)
            if keys not in by_keys:
                layout = (
                    Layout(Dataset.OTHER) if item.get("type") in _OTHER_ITEMS else layout_of(keys)
                )
                if layout is None or layout.fault:
                    cause = (layout and layout.fault) or NOT_KNOWN
                    problem = Problem(line, cause, f"keys: {', '.join(keys)}")
                    problems += [problem] if problems[-1:] != [problem] else []
                    continue
                by_keys[keys] = groups.setdefault(layout, ([], []))
            lines, items = by_keys[keys]
            lines.append(line)
            items.append(item)
    for layout, (lines, items) in groups.items():
        if layout.dataset is Dataset.OTHER:
            yield layout
            continue
        columns = {name: _column([item[name] for item in items]) for _, name in layout.columns}
        yield from read_rows(layout, columns, np.array(lines, np.int64), hints)
    if traces.found:
        yield traces
    yield from problems


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    for kind, arrow_type in ((str, pa.string()), (int, pa.uint64()), (list, pa.list_(pa.string()))):
        if kinds == {kind}:
            try:
                return pa.array(values, arrow_type)
            except (pa.ArrowException, OverflowError):
                break
    return pa.array([text_of(value) for value in values], pa.string())


def _items_in(value: Any) -> Iterator[Item | Traced | str]:
    """Open envelopes, lists, blocks and receipts. A text is the cause of a refusal."""
    if isinstance(value, list):
        for element in value:
            yield from _items_in(element)
    elif not isinstance(value, dict):
        yield "the reply is null: the node did not have it" if value is None else NOT_KNOWN
    elif "error" in value and ("jsonrpc" in value or "id" in value) and value["error"]:
        yield f"the reply is an error: {text_of(value['error']):.200}"
    elif not TRACE_KEYS.isdisjoint(value) and (traces := saved_traces(value)) is not None:
        yield from traces
    elif "result" in value and (len(value) <= 4 or "execution_id" in value):
        yield from _items_in(value["result"])
    elif "rows" in value and "metadata" in value:  # Dune's API
        yield from _items_in(value["rows"])
    elif "response" in value and "request" in value:
        yield from _items_in(value["response"])
    elif isinstance(value.get("transactions"), list):
        yield from [value] if is_refused(value) else _block_items(value)
    elif "nonce" in value and ("receipt" in value or "logs" in value):
        yield from _mined_items(value)
    elif isinstance(value.get("logs"), list):
        yield from _receipt_items(value)
    elif "v" in value and "blockNumber" in value:
        yield value | {"chainId": _signed_chain(value)}
    else:
        yield value


def _block_items(block: Item) -> Iterator[Item | str]:
    transactions = [tx for tx in block["transactions"] if isinstance(tx, dict)]
    # Old and system transactions name no chain; any other in their block speaks for them.
    chain_id = next(filter(None, map(_signed_chain, transactions)), None)
    # Receipts tell the logs here; some nodes leave the bloom at zero whatever the block holds.
    count = len(block["transactions"])
    yield block | {"transactionCount": count, "chainId": chain_id, "logsBloom": None}
    place = {
        "chainId": chain_id,
        "blockNumber": block.get("number"),
        "blockHash": block.get("hash"),
        "blockTimestamp": block.get("timestamp"),
    }
    for index, transaction in enumerate(transactions):
        yield {"transactionIndex": index} | transaction | place


def _mined_items(both: Item) -> Iterator[Item | Traced | str]:
    """Part a transaction from the receipt or the logs that were saved in it."""
    yield from _items_in({key: both[key] for key in both if key not in ("receipt", "logs")})
    receipt = {key: both.get(key) for key in ("blockNumber", "blockHash", "logs")}
    receipt["transactionHash"] = both.get("hash", both.get("transactionHash"))
    if isinstance(both.get("receipt"), dict):
        receipt |= both["receipt"]
    if isinstance(receipt["logs"], list):
        yield from _receipt_items(receipt)
    elif both.get("receipt"):
        yield receipt


def _receipt_items(receipt: Item) -> Iterator[Item | str]:
    if not all(isinstance(log, dict) for log in receipt["logs"]):
        yield "the receipt holds a log that is not an object"
        return
    yield receipt | {"#listslogs": 1}
    # Polygon's state-sync logs name another block than their receipt does.
    place = {key: receipt.get(key) for key in ("blockNumber", "blockHash")}
    place["transactionHash"] = receipt.get("transactionHash", receipt.get("hash"))
    for index, log in enumerate(receipt["logs"]):
        known = {key: log.get(key) for key in ("address", "topics", "data")}
        known["logIndex"] = log.get("logIndex", log.get("index"))
        yield (
            known | place | {"blockTimestamp": log.get("blockTimestamp"), "#placeinreceipt": index}
        )


def _signed_chain(transaction: Item) -> int | None:
    """Read the chain that a transaction was signed for: its `chainId`, or EIP-155's `v`."""
    if chain_id := _quantity(transaction.get("chainId")):
        return chain_id
    v = _quantity(transaction.get("v"))
    return (v - 35) // 2 if v >= 37 and not _quantity(transaction.get("type")) else None


def _quantity(value: object) -> int:
    try:
        return int(str(value), 0)
    except ValueError:
        return 0
