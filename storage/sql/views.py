"""The text of the views. It runs on any DuckDB, with no function or extension of ours."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from storage.files.manifest import Part
from storage.read.shard import Snapshot
from storage.types.ranges import Ranges
from storage.types.schema import ROW_TABLES, TABLES

_TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
_MOST_INLINE_RANGES = 16
# Blob transactions, and all but deposits on OP Mainnet, Base and Scroll, pay more than their gas.
# Where the receipt did not say how much, the fee is unknown.
_PAYS_EXTRA = """tx_type = 3
        OR chain_id IN (10, 8453, 534352) AND tx_type IS DISTINCT FROM 126"""


def _fee() -> str:
    """Multiply exactly, as `uint256` does: 18 digits of the price at a time."""
    products = (
        f"((substr(lpad(gas_price, 90, '0'), {73 - 18 * n}, 18)::HUGEINT * gas_used)::VARCHAR"
        f" || '{'0' * 18 * n}')::BIGNUM"
        for n in range(5)
    )
    return f"""CASE WHEN strlen(gas_price) <= 18
        THEN (gas_price::HUGEINT * gas_used)::VARCHAR::BIGNUM ELSE {" + ".join(products)} END
    + coalesce(extra_fee, CASE WHEN {_PAYS_EXTRA} THEN NULL ELSE '0' END)::BIGNUM"""


PUBLIC_COLUMNS = {
    "transactions": f"""chain_id, block_number, block_hash, block_time::TIMESTAMP AS block_time,
    tx_index, hash, from_address, to_address, nonce, value::BIGNUM AS value,
    value::DOUBLE / 1e18 AS value_eth, input, selector, gas, gas_price::BIGNUM AS gas_price,
    tx_type, gas_used, status, contract_address, log_count, protocol, behaviour_id, score,
    call_count IS NOT NULL AS traced, {_fee()} AS fee, mint::BIGNUM AS mint,
    authorizations, kind, usd, coin_price""",
    "logs": """chain_id, block_number, block_time::TIMESTAMP AS block_time, tx_index, tx_hash,
    log_index, address, topic0, topic1, topic2, topic3, data, price, price_limit""",
    "calls": """chain_id, block_number, block_time::TIMESTAMP AS block_time, tx_index, tx_hash,
    call_index, depth, call_type, from_address, to_address, value::BIGNUM AS value,
    CASE WHEN strlen(input) >= 10 THEN substr(input, 1, 10) END AS selector, input, error,
    reverted""",
    "blocks": """chain_id, block_number, block_hash, parent_hash,
    block_time::TIMESTAMP AS block_time, miner, gas_used, gas_limit,
    base_fee_per_gas::BIGNUM AS base_fee_per_gas, transaction_count""",
    "rejects": "source, line, cause, excerpt",
}
PRIVATE_COLUMNS = {
    "transactions": ("shard", "seq", "features", "contracts", "rarity", "alert"),
    "logs": ("shard", "seq"),
    "calls": ("shard", "seq"),
}

# What each view reads, in an order in which they can be made.
NEEDS = {
    "transactions": (),
    "logs": (),
    "calls": (),
    "blocks": (),
    "rejects": (),
    "alerts": (),
    "labels": (),
    "token_transfers": ("logs",),
    "protocol_blocks": ("transactions",),
    "gaps": ("blocks",),
}


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def uint256(word: str, prefix: str = "0x") -> str:
    """Convert a prefix and 64 digits to BIGNUM exactly, although BIGNUM can add but not multiply.

    Each 64-bit limb's weight is split into base-10^18 digits. A digit's column of products fits
    in 128 bits, and is shifted into place as text.
    """
    starts = [len(prefix) + 49 - 16 * limb for limb in range(4)]
    limbs = [f"('0x' || substr({word}, {start}, 16))::UBIGINT" for start in starts]
    columns = []
    for digit in range(4):
        weights = [2 ** (64 * limb) // 10 ** (18 * digit) % 10**18 for limb in range(4)]
        terms = [f"{limb}::HUGEINT * {w}" for limb, w in zip(limbs, weights, strict=True) if w]
        columns.append(f"(({' + '.join(terms)})::VARCHAR || '{'0' * 18 * digit}')::BIGNUM")
    added = "\n        + ".join(columns)
    small = f"starts_with({word}, '{prefix}{'0' * 48}')"
    return f"CASE WHEN {small} THEN {limbs[0]}::BIGNUM ELSE {added} END"


_TOKEN_TRANSFERS = f"""SELECT chain_id, block_number, block_time, tx_index, tx_hash, log_index,
    address AS token_address, CASE WHEN topic3 IS NULL THEN 'erc20' ELSE 'erc721' END AS standard,
    '0x' || substr(topic1, 27) AS from_address, '0x' || substr(topic2, 27) AS to_address,
    CASE WHEN topic3 IS NULL THEN {uint256("data")} ELSE 1::BIGNUM END AS value,
    {uint256("topic3")} AS token_id
FROM logs
WHERE topic0 = '{_TRANSFER}' AND topic2 IS NOT NULL
    AND (topic3 IS NOT NULL OR strlen(data) = 66)"""

_PROTOCOL_BLOCKS = """SELECT chain_id, block_number, min(block_time) AS block_time, protocol,
    count(*) AS transaction_count, count(*) FILTER (status = 0) AS failed_count,
    count(DISTINCT from_address) AS sender_count, sum(log_count)::BIGINT AS log_count,
    sum(gas_used) AS gas_used, sum(CASE WHEN status = 0 THEN 0::BIGNUM ELSE value END) AS value,
    sum(CASE WHEN status = 0 THEN 0 ELSE value_eth END) AS value_eth, max(score) AS max_score
FROM transactions GROUP BY chain_id, block_number, protocol"""

DERIVED = {"token_transfers": _TOKEN_TRANSFERS, "protocol_blocks": _PROTOCOL_BLOCKS}


def gaps_view(snapshots: Iterable[Snapshot], recorded: str) -> str:
    """Holes between whole blocks, split where `recorded` gives some of the heights a cause.

    The heights are cut at every edge of a hole or a recorded gap, and each missing piece takes
    the latest cause that covers it. Heights between a block and its parent are no hole: some
    chains skip heights.
    """
    pruned_below: dict[int, int] = {}
    for snapshot in snapshots:
        for chain_id, totals in snapshot.head.chains.items():
            if totals.pruned_below:
                pruned_below[chain_id] = max(pruned_below.get(chain_id, 0), totals.pruned_below)
    floors = "".join(f" WHEN {chain} THEN {height}" for chain, height in pruned_below.items())
    floor = f"CASE chain_id{floors} ELSE 0 END" if floors else "0"
    return f"""WITH recorded AS ({recorded}),
stretches AS (
    SELECT chain_id, min(block_number) AS low, max(block_number)::HUGEINT + 1 AS high
    FROM (SELECT chain_id, block_number,
            sum(is_first::INT) OVER (PARTITION BY chain_id ORDER BY block_number) AS stretch
          FROM (SELECT chain_id, block_number, (lag(block_number) OVER below >= block_number - 1
                    OR lag(block_hash) OVER below = parent_hash) IS NOT TRUE AS is_first
                FROM blocks WINDOW below AS (PARTITION BY chain_id ORDER BY block_number)))
    GROUP BY chain_id, stretch),
edges AS (
    SELECT chain_id, unnest([low, high, {floor}]) AS edge FROM stretches
    UNION SELECT chain_id, unnest([first_block, last_block::HUGEINT + 1, {floor}]) FROM recorded
    WHERE first_block IS NOT NULL),
pieces AS (
    SELECT chain_id, edge AS low, lead(edge) OVER (PARTITION BY chain_id ORDER BY edge) AS high
    FROM edges),
missing AS (
    SELECT chain_id, low, high, coalesce(
        (SELECT arg_max(cause, number) FROM recorded r
         WHERE r.chain_id = p.chain_id AND p.low BETWEEN r.first_block AND r.last_block),
        (SELECT 'not ingested' FROM stretches s WHERE s.chain_id = p.chain_id
         HAVING p.low > min(s.low) AND p.low < max(s.low))) AS cause
    FROM pieces p
    WHERE high IS NOT NULL AND low >= {floor}
        AND NOT EXISTS (FROM stretches s
                        WHERE s.chain_id = p.chain_id AND p.low >= s.low AND p.low < s.high))
SELECT chain_id, low::BIGINT AS first_block, (high - 1)::BIGINT AS last_block,
    high - low AS block_count, cause
FROM missing WHERE cause IS NOT NULL
UNION ALL SELECT chain_id, NULL, NULL, NULL, cause FROM recorded WHERE first_block IS NULL"""


NO_RECORDED_GAPS = """SELECT 0 AS number, 0::BIGINT AS chain_id, 0::BIGINT AS first_block,
    0::BIGINT AS last_block, '' AS cause WHERE false"""


def _alive(dead: Ranges) -> str:
    pairs = dead.pairs()
    if len(pairs) <= _MOST_INLINE_RANGES:
        return " AND ".join(f"seq NOT BETWEEN {start} AND {stop - 1}" for start, stop in pairs)
    starts, stops = (quote(str(list(edges))) + "::BIGINT[]" for edges in zip(*pairs, strict=True))
    runs = f"SELECT unnest({starts}) AS low, unnest({stops}) AS high"
    return f"seq NOT IN (SELECT unnest(range(low, high)) FROM ({runs}))"


def cold_selects(
    table: str, snapshots: Iterable[Snapshot], locate: Callable[[Snapshot, Part], str]
) -> list[str]:
    """Read a table's live rows, given the SQL for each file's name.

    Files with the same columns and no dead rows share one scan.
    """
    clean: dict[tuple[int, tuple[str, ...]], list[str]] = {}
    selects = []
    for snapshot in snapshots:
        for part in snapshot.parts(table):
            dead = part.dead | (snapshot.hidden & part.span) if table in ROW_TABLES else part.dead
            if dead:
                selects.append(f"{_scan([locate(snapshot, part)])} WHERE {_alive(dead)}")
            else:
                clean.setdefault((part.width, part.signals), []).append(locate(snapshot, part))
    return [*map(_scan, clean.values()), *selects]


def _scan(files: Sequence[str]) -> str:
    listed = ",\n        ".join(files)
    return f"FROM read_parquet([\n        {listed}], hive_partitioning = false)"


_SQL_TYPES = {
    pa.string(): "VARCHAR",
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.uint32(): "UINTEGER",
    pa.uint64(): "UBIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.timestamp("ms"): "TIMESTAMP",
    pa.list_(pa.uint64()): "UBIGINT[]",
}


def table_view(table: str, selects: Sequence[str], extra: Iterable[str] = ()) -> str:
    nulls = ", ".join(f"NULL::{_SQL_TYPES[f.type]} AS {identifier(f.name)}" for f in TABLES[table])
    # The empty select gives the columns that older files lack.
    source = "\n    UNION ALL BY NAME ".join([*selects, f"SELECT {nulls} WHERE false"])
    columns = ", ".join([PUBLIC_COLUMNS[table], *map(identifier, extra)])
    return f"SELECT {columns}\nFROM ({source})"
