"""`prices`, and the dollars of an amount, from the prices that are stored with each row."""

from pipeline.evm.chains import ZERO_ADDRESS, Chains
from pipeline.evm.facts.keys import MOST_USD
from pipeline.evm.sql.tokens import native_decimals, native_symbol

_PLACE = "chain_id, block_number, block_time, tx_index"
# A row for each transaction's coin, and for each of its transfers of a token.
STORED_PRICES = f"""SELECT {_PLACE}, tx_hash, address, price, price_limit
    FROM logs WHERE price IS NOT NULL
    UNION ALL SELECT {_PLACE}, hash, '{ZERO_ADDRESS}', coin_price, {MOST_USD} / coin_price
    FROM transactions WHERE coin_price IS NOT NULL"""


def prices(chains: Chains) -> str:
    native = f"CASE WHEN address = '{ZERO_ADDRESS}' THEN"
    return f"""SELECT *, raw_price * pow(10, decimals) AS price
FROM (SELECT chain_id, minute, address AS contract_address,
        {native} {native_symbol(chains)} ELSE symbol END AS symbol,
        {native} {native_decimals(chains)} ELSE decimals END AS decimals, raw_price
    FROM (FROM (SELECT chain_id, date_trunc('minute', block_time) AS minute, address,
                arg_max(price, (block_number, tx_index)) AS raw_price
            FROM ({STORED_PRICES}) GROUP BY ALL)
        QUALIFY raw_price IS DISTINCT FROM
            lag(raw_price) OVER (PARTITION BY chain_id, address ORDER BY minute))
    LEFT JOIN tokens USING (chain_id, address))"""
