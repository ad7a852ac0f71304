"""`tokens`, and `transfers` with their symbols and amounts."""

from pipeline.evm.chains import Chain, Chains
from pipeline.evm.names import Names
from pipeline.evm.names.tokens import TokenRow
from pipeline.evm.sql.text import case
from pipeline.evm.sql.transfers import transfers_select
from storage.read.reader import StoreReader
from storage.sql.views import quote


def _line(row: TokenRow) -> str:
    # A token chooses its own words, so they travel as hex and can never be read as SQL.
    symbol, name = ((text or "").encode(errors="replace").hex() for text in (row.symbol, row.name))
    decimals = "" if row.decimals is None else row.decimals
    return f"{row.chain_id},{row.address},{symbol},{decimals},{name},{row.impostor:d}"


def tokens(names: Names, store: StoreReader) -> str:
    """Write the rows as one literal, which DuckDB reads far faster than a list of values."""
    chain_ids = names.chain_ids().union(*(shard.head().chains for shard in store.open_shards()))
    rows = (
        row
        for chain_id in sorted(chain_ids)
        for row in names.token_rows(chain_id, store.tokens(chain_id).values())
    )
    lines = quote(";".join(map(_line, rows)))
    return f"""SELECT f[1]::BIGINT AS chain_id, f[2] AS address,
    decode(unhex(nullif(f[3], ''))) AS symbol, nullif(f[4], '')::INTEGER AS decimals,
    decode(unhex(nullif(f[5], ''))) AS name, f[6] = '1' AS impostor
FROM (SELECT string_split(unnest(string_split(nullif({lines}, ''), ';')), ',') AS f)"""


def native_symbol(chains: Chains) -> str:
    symbols = {str(chain.id): quote(chain.native) for chain in chains}
    return case("chain_id", symbols, quote(Chain(0, "").native))


def native_decimals(chains: Chains) -> str:
    decimals = {str(chain.id): str(chain.decimals) for chain in chains}
    return case("chain_id", decimals, str(Chain(0, "").decimals))


def transfers(chains: Chains) -> str:
    return f"""SELECT moved.* EXCLUDE (value_usd),
    CASE WHEN standard = 'native' THEN {native_symbol(chains)} ELSE symbol END AS symbol,
    value::DOUBLE / pow(10, CASE standard WHEN 'native' THEN {native_decimals(chains)}
        WHEN 'erc20' THEN decimals ELSE 0 END) AS amount,
    value_usd
FROM ({transfers_select(chains)}) moved
LEFT JOIN (SELECT chain_id, address AS token_address, symbol, decimals FROM tokens) known
    USING (chain_id, token_address)"""
