"""The tools that write tables, and how each departs from the usual names and units.

Names are spelled as `plain_name` leaves them. The first entry that fits a table speaks for it,
and a table that none fits is read as ethereum-etl, BigQuery, cryo and a node spell things.
"""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

FLOAT_VALUE = "#floatvalue"  # stands among the names if Parquet's `value` is a float

_TXLIST = "fetch the transactions from a node, or with the explorer's API action txlist"


@dataclass(frozen=True)
class Tool:
    name: str
    signs: str  # as `fits` takes them
    # By field, in place of the usual spellings. "name:9" is in gwei, and "name:18" in ether.
    columns: Mapping[str, str] = field(default_factory=dict)
    refusal: str | None = None  # why it cannot be stored, and what to fetch instead


TOOLS = (
    Tool(
        "Etherscan's CSV download",
        "blockno unixtimestamp | blockno datetimeutc",
        refusal=f"has rounded amounts in ether, and no input or index; {_TXLIST}",
    ),
    Tool(
        "a list of token transfers, such as an explorer's tokentx,",
        "tokendecimal from | tokensymbol contractaddress | tokenid contractaddress from"
        " | evttxhash | amountraw txhash | rawamount txhash | blocknum asset",
        refusal=f"has the parties and amounts of tokens, not of transactions; {_TXLIST}",
    ),
    Tool(
        "a list of internal transfers, such as an explorer's txlistinternal,",
        "errcode iserror | amountpreciseraw",
        refusal=f"has the parties and amounts of calls, not of transactions; {_TXLIST}",
    ),
    Tool("a page of Blockscout's REST API", "nextpageparams", refusal=f"is not read; {_TXLIST}"),
    Tool(
        "a Foundry broadcast",
        "transactions receipts libraries",
        refusal="has transactions as they were planned, not as they were mined; "
        "fetch its blocks from the node with golem follow",
    ),
    Tool(
        "a table with floats for value, such as AWS's public blockchain data,",
        f"{FLOAT_VALUE} receiptgasused | lastmodified date value fromaddress",
        refusal="has rounded amounts; export the same blocks from BigQuery, cryo or a node",
    ),
    Tool(
        "Flipside",
        "valuepreciseraw | valueprecise | txsucceeded | txposition | originfunctionsignature"
        " | position inputdata | position txfee | ethvalue txhash | eventindex txhash",
        {
            "tx_index": "txposition position",
            "log_index": "eventindex",
            "input": "inputdata",
            "status": "txsucceeded txstatus status",
            "removed": "eventremoved",
            "value": "valuepreciseraw valueprecise:18",  # `value` is a float of ether
            "gas_price": "gasprice:9",
            "paid": "",  # wei on some chains, and gwei on others
            "l1_fee": "l1feepreciseraw l1feeprecise:18",
            "mint": "mintpreciseraw",
            "authorizations": "",
        },
    ),
    Tool(
        "Dune",
        "blocktime index | blockdate index | success index | txhash topic0 index | time parenthash",
        {
            "tx_index": "txindex transactionindex index",
            "log_index": "logindex index",
            "timestamp": "blocktime blocktimestamp timestamp time",
            "authorizations": "",
        },
    ),
    Tool("Etherscan's or Blockscout's txlist", "iserror", {"failed": "iserror"}),
    Tool(
        "ethers 6",
        "_type",
        {
            "tx_index": "transactionindex index",
            "log_index": "index",
            "paid": "gasprice",
        },
    ),
    Tool("viem", "typehex", {"tx_type": "typehex"}),
    Tool("HyperSync", "sighash | kind from", {"tx_type": "type kind", "authorizations": ""}),
)

# Only a part of a transaction has these, so a table with one is no table of transactions.
PART_SIGNS = {
    "token transfers or events": "logindex eventindex evtindex token tokenaddress tokencontract"
    " tokenid tokenname tokensymbol tokendecimals symbol decimals asset erc20 erc721",
    "calls": "calltype callindex depth traceid traceindex transferindex",
}

# How tools spell a flag or a transaction's type in words.
WORDS = {
    **dict.fromkeys(("true", "t", "yes", "success"), 1),
    **dict.fromkeys(("false", "f", "no", "fail", "failed", "reverted"), 0),
}
TYPE_WORDS = {"legacy": 0, "accesslist": 1, "dynamicfee": 2, "blob": 3, "setcode": 4}
TYPE_WORDS |= {"eip2930": 1, "eip1559": 2, "eip4844": 3, "eip7702": 4, "deposit": 126}

# Its other four are blocks, transactions, logs and traces.
_CRYO_OTHERS = re.compile(
    r"__(address_appearances|(geth_)?(balance|code|nonce|storage)_diffs"
    r"|(balance|code|nonce|storage)_reads|balances|codes|nonces|slots|contracts"
    r"|erc20_(balances|metadata|supplies|transfers|approvals)|erc721_(metadata|transfers)"
    r"|(eth|geth|trace)_calls|four_byte_counts|geth_opcodes|(javascript|vm)_traces"
    r"|native_transfers)__[^/\\]*$"
)


def is_other_cryo_file(name: str) -> bool:
    return bool(_CRYO_OTHERS.search(name))


def fits(signs: str, names: Set[str]) -> bool:
    """Say whether a table has all the names of any one group; "a/b" is either name.

    >>> fits("a b | c/d", {"a", "d"}), fits("a b | c/d", {"a"})
    (True, False)
    """
    groups = (group.split() for group in signs.split("|"))
    return any(all(not names.isdisjoint(sign.split("/")) for sign in group) for group in groups)


def refusal_of_parts(names: Mapping[str, str]) -> str | None:
    """Refuse what looks like transactions but lists their parts. `names` is by plain name."""
    # Beside nothing else that a receipt or a signer gives, this is a token and not a creation.
    is_bare = names.keys().isdisjoint(("input", "data", "nonce", "gas", "gasused", "status"))
    for parts, signs in (*PART_SIGNS.items(), ("token transfers", "contractaddress" * is_bare)):
        if sign := next((sign for sign in signs.split() if sign in names), None):
            column = names[sign].strip()
            return f"the column {column} shows a list of {parts}, not of transactions; {_TXLIST}"
    return None


def tool_of(names: Set[str]) -> Tool:
    return next((tool for tool in TOOLS if fits(tool.signs, names)), Tool("the export", ""))
