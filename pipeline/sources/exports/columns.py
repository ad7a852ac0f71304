"""The tables that exports hold, and the usual names of their columns. See also `tools`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

import pyarrow as pa

from pipeline.sources.exports.tools import FLOAT_VALUE, Tool, fits, refusal_of_parts, tool_of


class Dataset(Enum):
    TRANSACTIONS = "transactions"
    RECEIPTS = "receipts"
    LOGS = "logs"
    BLOCKS = "blocks"
    TRACES = "traces"
    # Token transfers and the like: Golem derives them or does without.
    OTHER = "other"


class Cell(Enum):
    HASH = auto()
    ADDRESS = auto()
    BYTES = auto()
    INDEX = auto()
    COUNT = auto()
    NONCE = auto()
    AMOUNT = auto()
    FLAG = auto()
    TYPE = auto()
    TIME = auto()
    TOPICS = auto()
    BLOOM = auto()
    TEXT = auto()


ARROW_TYPES = dict.fromkeys(Cell, pa.string()) | {
    Cell.INDEX: pa.int64(),
    Cell.TYPE: pa.int64(),
    Cell.COUNT: pa.uint64(),
    Cell.NONCE: pa.uint64(),
    Cell.FLAG: pa.int8(),
    Cell.TIME: pa.int64(),
    Cell.BLOOM: pa.bool_(),
}


@dataclass(frozen=True)
class Field:
    name: str
    cell: Cell
    spellings: str  # as `plain_name` leaves them, best first
    required: bool = False
    often_empty: bool = False
    decimals: int = 0  # 9 if the column is in gwei, and 18 if in ether


TOPICS = tuple(f"topic{place}" for place in range(4))

_CHAIN = Field("chain_id", Cell.INDEX, "chainid")
_HEIGHT = Field("block_number", Cell.INDEX, "blocknumber")
_BLOCK_HASH = Field("block_hash", Cell.HASH, "blockhash")
_TIME = Field("timestamp", Cell.TIME, "blocktimestamp timestamp blocktime itemtimestamp")
_HASH = Field("hash", Cell.HASH, "transactionhash txhash hash", required=True)
_INDEX = Field("tx_index", Cell.INDEX, "transactionindex txindex")
# Read only to work out `extra_fee`.
FEE_PARTS = (
    *("l1_fee", "blob_gas_used", "blob_gas_price", "token_ratio"),
    *("operator_fee_scalar", "operator_fee_constant", "da_footprint_gas_scalar"),
)
_OUTCOME = (
    Field("extra_fee", Cell.AMOUNT, ""),
    *(
        Field(name, Cell.AMOUNT, f"receipt{name} {name}".replace("_", ""), often_empty=True)
        for name in FEE_PARTS
    ),
    Field("gas_used", Cell.COUNT, "receiptgasused gasused"),
    Field("status", Cell.FLAG, "receiptstatus txreceiptstatus success status", often_empty=True),
    Field("failed", Cell.FLAG, "", often_empty=True),
    Field("paid", Cell.AMOUNT, "receipteffectivegasprice effectivegasprice", often_empty=True),
    Field("created", Cell.ADDRESS, "receiptcontractaddress contractaddress", often_empty=True),
)

FIELDS = {
    Dataset.TRANSACTIONS: (
        Field("hash", Cell.HASH, "hash transactionhash txhash", required=True),
        Field("block_number", Cell.INDEX, "blocknumber", required=True),
        Field("tx_index", Cell.INDEX, _INDEX.spellings, required=True),
        Field("from_address", Cell.ADDRESS, "fromaddress from", required=True),
        Field("to_address", Cell.ADDRESS, "toaddress to", often_empty=True),
        Field("nonce", Cell.NONCE, "nonce"),
        Field("value", Cell.AMOUNT, "valuestring valuebinary value valuewei valuef64"),
        Field("input", Cell.BYTES, "input data"),
        Field("gas", Cell.COUNT, "gas gaslimit"),
        Field("gas_price", Cell.AMOUNT, "gasprice"),
        Field("tx_type", Cell.TYPE, "transactiontype txtype type", often_empty=True),
        Field("mint", Cell.AMOUNT, "mint", often_empty=True),
        Field("authorizations", Cell.TEXT, "authorizationlist authorizations", often_empty=True),
        *(_CHAIN, _BLOCK_HASH, _TIME, *_OUTCOME),
        Field("has_stored_logs", Cell.FLAG, ""),  # of rows brought back from the store
    ),
    Dataset.RECEIPTS: (
        *(_HASH, _HEIGHT, _CHAIN, _BLOCK_HASH, _TIME, *_OUTCOME),
        Field("lists_logs", Cell.FLAG, "#listslogs"),
    ),
    Dataset.LOGS: (
        *(_HASH, _HEIGHT, _INDEX, _CHAIN, _BLOCK_HASH, _TIME),
        Field("log_index", Cell.INDEX, "logindex"),
        Field("address", Cell.ADDRESS, "address contractaddress", required=True),
        Field("data", Cell.BYTES, "data"),
        Field("topics", Cell.TOPICS, "topics", often_empty=True),
        *(Field(name, Cell.HASH, f"{name} topics{name[-1]}", often_empty=True) for name in TOPICS),
        Field("removed", Cell.FLAG, "removed"),
        Field("place_in_receipt", Cell.INDEX, "#placeinreceipt"),
    ),
    Dataset.BLOCKS: (
        Field("block_number", Cell.INDEX, "number blocknumber", required=True),
        Field("block_hash", Cell.HASH, "hash blockhash"),
        Field("parent_hash", Cell.HASH, "parenthash"),
        Field("miner", Cell.ADDRESS, "miner author"),
        Field("gas_used", Cell.COUNT, "gasused"),
        Field("gas_limit", Cell.COUNT, "gaslimit"),
        Field("base_fee_per_gas", Cell.AMOUNT, "basefeepergas", often_empty=True),
        Field("tx_count", Cell.INDEX, "transactioncount txcount"),
        Field("has_logs", Cell.BLOOM, "logsbloom"),
        *(_CHAIN, _TIME),
    ),
    Dataset.TRACES: (
        Field("block_number", Cell.INDEX, "blocknumber", required=True),
        Field("trace_type", Cell.TEXT, "tracetype actiontype type", required=True),
        Field("subtraces", Cell.INDEX, "subtraces", required=True),
        Field("hash", Cell.HASH, "transactionhash txhash"),
        Field("trace_address", Cell.TEXT, "traceaddress", often_empty=True),
        Field("call_type", Cell.TEXT, "calltype actioncalltype"),
        Field("from_address", Cell.ADDRESS, "fromaddress actionfrom from"),
        Field("to_address", Cell.ADDRESS, "toaddress actionto to"),
        Field("created", Cell.ADDRESS, "resultaddress"),
        Field("value", Cell.AMOUNT, "valuestring value actionvalue"),
        Field("input", Cell.BYTES, "input actioninput"),
        Field("init", Cell.BYTES, "actioninit"),
        Field("error", Cell.TEXT, "error", often_empty=True),
        *(_INDEX, _CHAIN, _BLOCK_HASH),
    ),
}

# `arrival` is the file's number and the line's, as one integer.
LINE_BITS = 40
_NOT_KEPT = ("topics", "removed", "failed", *FEE_PARTS)
ROW_SCHEMAS = {
    dataset: pa.schema(
        [(f.name, ARROW_TYPES[f.cell]) for f in fields if f.name not in _NOT_KEPT]
        + [("arrival", pa.int64())]
    )
    for dataset, fields in FIELDS.items()
}
# The four tables that are joined with each other.
SCHEMAS: dict[Dataset, pa.Schema] = {
    dataset: each for dataset, each in ROW_SCHEMAS.items() if dataset != Dataset.TRACES
}

# Without one of these, calls could not be nested or would seem to move what they did not.
TRACE_COLUMNS = ("trace_address", "call_type", "from_address", "to_address", "value", "error")
_ANY_HASH = "transactionhash/txhash/hash"
# The first that fits tells which table it is.
_SIGNS = (
    (Dataset.TRACES, "tracetype | actiontype traceaddress/actionfrom/subtraces | type subtraces"),
    (Dataset.OTHER, "traceaddress/actionfrom/subtraces"),
    (Dataset.LOGS, "topics/topic0/topics0 address/logindex/transactionhash/txhash"),
    (Dataset.TRANSACTIONS, f"fromaddress/from nonce/input/inputdata {_ANY_HASH}"),
    (Dataset.OTHER, "tokenaddress/erc20/erc721/transferindex/createindex/bytecode/totalsupply"),
    (Dataset.OTHER, "fromvalue/fromvaluestring/slot"),
    (Dataset.LOGS, "logindex address/data"),
    (Dataset.RECEIPTS, "#listslogs | transactionhash/txhash cumulativegasused"),
    (Dataset.TRANSACTIONS, f"fromaddress/from/toaddress {_ANY_HASH}/blocknumber"),
    (Dataset.RECEIPTS, "transactionhash/txhash gasused/status"),
    (None, "transactionhash/txhash"),
    (Dataset.BLOCKS, "number/blocknumber parenthash/miner/author/transactioncount"),
    (Dataset.BLOCKS, "number/blocknumber timestamp hash/blockhash"),
)


@dataclass(frozen=True)
class Layout:
    """Where a file keeps each field."""

    dataset: Dataset
    columns: tuple[tuple[Field, str], ...] = ()
    fault: str | None = None

    def has(self, name: str) -> bool:
        return any(field.name == name for field, _ in self.columns)


def plain_name(name: str) -> str:
    """Drop case, spaces and punctuation.

    >>> plain_name(" Block Number"), plain_name("block_number"), plain_name("blockNumber")
    ('blocknumber', 'blocknumber', 'blocknumber')
    """
    return name if name in _OWN_NAMES else re.sub(r"[^a-z0-9]", "", name.lower())


_OWN_NAMES = ("#listslogs", "#placeinreceipt", FLOAT_VALUE, "_type")


@lru_cache(maxsize=256)
def layout_of(names: Sequence[str]) -> Layout | None:
    """Recognise a table by its column names. None means that it is none of ours."""
    plain = [plain_name(name) for name in names]
    tool = tool_of(set(plain))
    if tool.refusal:
        return Layout(Dataset.OTHER, fault=f"{tool.name} {tool.refusal}")
    dataset = next((each for each, signs in _SIGNS if fits(signs, set(plain))), None)
    if dataset is None or dataset is Dataset.OTHER:
        return dataset and Layout(dataset)
    named = dict(zip(plain, names, strict=True))
    if dataset is Dataset.TRANSACTIONS and (refusal := refusal_of_parts(named)):
        return Layout(Dataset.OTHER, fault=refusal)
    columns = []
    for field in FIELDS[dataset]:
        spellings = (
            s.partition(":") for s in tool.columns.get(field.name, field.spellings).split()
        )
        for spelling, _, decimals in spellings:
            # A log's `index` is its own, not its transaction's.
            if spelling in plain and (dataset, field, spelling) != (Dataset.LOGS, _INDEX, "index"):
                name = names[plain.index(spelling)]
                if plain.count(spelling) > 1:
                    return Layout(dataset, fault=f"two columns are named {name.strip()}")
                columns.append((replace(field, decimals=int(decimals or 0)), name))
                break
    layout = Layout(dataset, tuple(columns))
    return replace(layout, fault=_fault(layout, names, tool))


def _fault(layout: Layout, names: Sequence[str], tool: Tool) -> str | None:
    missing = [f.name for f in FIELDS[layout.dataset] if f.required and not layout.has(f.name)]
    if layout.dataset is Dataset.LOGS and layout.has("block_number") and layout.has("tx_index"):
        missing = [name for name in missing if name != "hash"]
    if layout.dataset is Dataset.LOGS and not layout.has("place_in_receipt"):
        missing += [] if layout.has("log_index") else ["log_index"]
        missing += [] if layout.has("topics") or layout.has("topic0") else ["topics"]
    if layout.dataset is Dataset.TRACES:
        missing += [name for name in TRACE_COLUMNS if not layout.has(name)]
        missing += [] if layout.has("hash") or layout.has("tx_index") else ["transaction_hash"]
    if missing:
        wanted = ", ".join(missing).replace("tx_index", "transaction_index")
        return f"these {layout.dataset.value} lack a column that Golem needs: {wanted}"
    if layout.dataset is Dataset.TRANSACTIONS and not layout.has("value"):
        for name in names:
            if re.match("(eth)?value", plain_name(name)):
                remedy = (
                    f"{tool.name}'s value_precise_raw"
                    if "value" in tool.columns
                    else "value or value_string"
                )
                return f"the column {name} does not hold exact wei; export {remedy}"
    return None
