"""`dex_trades`: one row for each swap event, with the pool's tokens where the store shows them."""

from dataclasses import dataclass

from pipeline.evm.chains import ZERO_ADDRESS, Chains
from pipeline.evm.events import PAYING_CALLS
from pipeline.evm.names.signatures import Signature, parse_declaration
from pipeline.evm.sql.events import has_layout
from pipeline.evm.sql.prices import STORED_PRICES
from pipeline.evm.sql.text import case
from pipeline.evm.sql.tokens import native_decimals, native_symbol
from storage.sql.views import quote

NATIVE = quote(ZERO_ADDRESS)
_ONE, _TWO, _THREE = (f"'0x' || substr(topic{number}, 27)" for number in (1, 2, 3))


@dataclass(frozen=True)
class _Swap:
    """A swap event, with SQL over its log, whose first words are the signed `w0` to `w3`."""

    project: str
    version: str
    declaration: str
    gain0: str  # of the pool, in its first token
    gain1: str
    taker: str = "NULL"
    pool: str = "address"
    token0: str = "NULL"
    token1: str = "NULL"
    # A pair holds two ERC-20 tokens, sorted by address, and moves them itself.
    is_pair: bool = False

    @property
    def event(self) -> Signature:
        return _event(self.declaration)


def _event(declaration: str) -> Signature:
    return parse_declaration("event " + declaration.replace("*", " indexed"))


def _pair(project: str, version: str, types: str, gains: tuple[str, str]) -> _Swap:
    return _Swap(project, version, f"Swap({types})", *gains, taker=_TWO, is_pair=True)


def _curve(version: str, declaration: str) -> _Swap:
    return _Swap("curve", version, declaration, "w1", "-w3", taker=_ONE)


def _balancer(version: str, types: str, pool: str) -> _Swap:
    declaration = f"Swap({types})"
    return _Swap("balancer", version, declaration, "w0", "-w1", "NULL", pool, _TWO, _THREE)


# DuckDB 1.4 can get a BIGNUM less itself wrong.
_NET = "CASE WHEN {0} = {1} THEN 0::BIGNUM ELSE {0} - {1} END"
_IN_AND_OUT, _SIGNED = (_NET.format("w0", "w2"), _NET.format("w1", "w3")), ("w0", "w1")
_V3 = "address*,address*,int256,int256,uint160,uint128,int24"
# A star marks what is indexed.
_SWAPS = (
    _pair("uniswap", "2", "address*,uint,uint,uint,uint,address*", _IN_AND_OUT),
    _pair("uniswap", "3", _V3, _SIGNED),
    _pair("pancakeswap", "3", f"{_V3},uint128,uint128", _SIGNED),
    _pair("aerodrome", "1", "address*,address*,uint,uint,uint,uint", _IN_AND_OUT),
    _Swap(
        *("uniswap", "4", "Swap(bytes32*,address*,int128,int128,uint160,uint128,int24,uint24)"),
        *("-w0", "-w1"),  # V4 signs its amounts from the trader's side
        pool="topic1",
    ),
    _curve("1", "TokenExchange(address*,int128,uint,int128,uint)"),
    _curve("1", "TokenExchangeUnderlying(address*,int128,uint,int128,uint)"),
    _curve("2", "TokenExchange(address*,uint,uint,uint,uint)"),
    _curve("2", "TokenExchange(address*,uint,uint,uint,uint,uint,uint)"),
    _Swap(
        *("balancer", "1", "LOG_SWAP(address*,address*,address*,uint,uint)", "w0", "-w1"),
        *(_ONE, "address", _TWO, _THREE),
    ),
    _balancer("2", "bytes32*,address*,address*,uint,uint", "substr(topic1, 1, 42)"),
    _balancer("3", "address*,address*,address*,uint,uint,uint,uint", _ONE),
)

# Each creation event, with the word of its data that holds the pool.
_CREATIONS = {
    "PairCreated(address*,address*,address,uint)": 0,
    "PoolCreated(address*,address*,uint24*,int24,address)": 1,
    "PoolCreated(address*,address*,bool*,address,uint)": 0,
}
_INITIALIZE = "Initialize(bytes32*,address*,address*,uint24,int24,address,uint160,int24)"
# Any contract can emit a creation event about any pool, so only these are believed.
_FACTORIES = (
    ("uniswap", "2", "0x5c69bee701ef814a2b6a3edd4b1652cb9cc5aa6f", (1,)),
    ("uniswap", "2", "0x8909dc15e40173ff4699343b6eb8132c65e18ec6", (8453,)),
    ("uniswap", "3", "0x1f98431c8ad98523631ae4a59f267346ea31f984", (1, 10, 137, 42161)),
    ("uniswap", "3", "0x33128a8fc17869897dce68ed026d694621f6fdfd", (8453,)),
    ("sushiswap", "1", "0xc0aee478e3658e2610c5f7a4a2e1777ce9e4f2ac", (1,)),
    ("pancakeswap", "2", "0xca143ce32fe78f1f7019d7d551a6402fc5350c73", (56,)),
    ("pancakeswap", "3", "0x0bfbcf9fa4f9c56b0f40a671ad40e0805a091865", (1, 56, 8453)),
    ("aerodrome", "1", "0x420dd381b31aef6683db6b902084cb0ffece40da", (8453,)),
    ("velodrome", "2", "0xf1046053aa5682b4f9a81b5481394da16be5ff5a", (10,)),
)


def _swaps() -> str:
    keyed = {quote(swap.event.key): swap for swap in _SWAPS}

    def field(name: str, quoted: bool = False) -> str:
        values = {key: str(getattr(swap, name)) for key, swap in keyed.items()}
        return case("topic0", {k: quote(v) if quoted else v for k, v in values.items()})

    plain = ("gain0", "gain1", "taker", "pool", "token0", "token1", "is_pair")
    columns = [f"{field(name, quoted=True)} AS {name}" for name in ("project", "version")]
    columns += [f"{field(name)} AS {name}" for name in plain]
    words = (f"abi_int(rpad(substr(data, {3 + 64 * n}, 64), 64, '0')) AS w{n}" for n in range(4))
    layouts = "\n            OR ".join(has_layout(swap.event) for swap in _SWAPS)
    return f"""SELECT chain_id, block_number, block_time, tx_index, tx_hash, log_index, address,
        {", ".join(columns)}
    FROM (SELECT *, {", ".join(words)} FROM logs
        WHERE topic0 IN ({", ".join(keyed)}) AND ({layouts}))"""


def _pools() -> str:
    factories = ", ".join(
        f"({chain}, '{address}', '{project}', '{version}')"
        for project, version, address, chains in _FACTORIES
        for chain in chains
    )
    places = {quote(_event(text).key): str(27 + 64 * word) for text, word in _CREATIONS.items()}
    pool = f"'0x' || substr(data, {case('topic0', places)}, 40)"
    return f"""SELECT chain_id, {pool} AS address, {pool} AS pool, min(project) AS project,
        min(version) AS version, min({_ONE}) AS token0, min({_TWO}) AS token1
    FROM logs JOIN (VALUES {factories}) f(chain_id, address, project, version)
        USING (chain_id, address)
    WHERE topic0 IN ({", ".join(places)}) GROUP BY 1, 2, 3
    UNION ALL SELECT chain_id, address, topic1, NULL, NULL, min({_TWO}), min({_THREE})
    FROM logs WHERE {has_layout(_event(_INITIALIZE))} GROUP BY 1, 2, 3"""


# What entered or left each address. The native coin shows only in traced transactions.
_LEGS = f"""SELECT chain_id, block_number, tx_hash, token_address AS token, value,
        unnest([from_address, to_address]) AS address, unnest([false, true]) AS entered
    FROM (SELECT chain_id, block_number, tx_hash, token_address, from_address, to_address, value
        FROM token_transfers WHERE standard = 'erc20'
        UNION ALL SELECT chain_id, block_number, tx_hash, {NATIVE}, from_address, to_address, value
        FROM calls WHERE call_type IN {PAYING_CALLS} AND NOT reverted)
    WHERE value > 0::BIGNUM"""


def _token(side: str, direction: str) -> str:
    """Pick the one token that moved by the event's amount, or a pair's one token that moved."""

    def only(condition: str) -> str:
        low, high = (f"{end}(token) FILTER ({direction} AND {condition})" for end in ("min", "max"))
        return f"CASE WHEN {low} = {high} THEN {low} END"

    held = f"is_pair AND token NOT IN (address, {NATIVE})"
    exact = only(f"value = {side} AND (NOT is_pair OR {held})")
    return f"coalesce({exact}, {only(held)}) AS moved_{side}"


def dex_trades(chains: Chains) -> str:
    def described(side: str) -> str:
        native = f"CASE WHEN token_{side} = {NATIVE} THEN"
        return f"""token_{side} AS token_{side}_address,
    {native} {native_symbol(chains)} ELSE {side}_token.symbol END AS token_{side}_symbol,
    {side}::DOUBLE / pow(10, {native} {native_decimals(chains)}
        ELSE {side}_token.decimals END) AS token_{side}_amount,
    {side} AS token_{side}_amount_raw"""

    def named(side: str) -> str:
        return f"""LEFT JOIN (SELECT chain_id, address AS token_{side}, decimals, symbol
    FROM tokens) {side}_token USING (chain_id, token_{side})
LEFT JOIN (SELECT chain_id, block_number, tx_hash, address AS token_{side},
        min(price) AS {side}_price, min(price_limit) AS {side}_limit
    FROM ({STORED_PRICES}) GROUP BY ALL) USING (chain_id, block_number, tx_hash, token_{side})"""

    def usd(side: str) -> str:
        return f"CASE WHEN {side}::DOUBLE <= {side}_limit THEN {side}::DOUBLE * {side}_price END"

    # Logs with no index can be alike in every column, and `copies` keeps them apart.
    # DuckDB 1.4 wrongly compares a BIGNUM that is or was negative, hence the floats and the text.
    return f"""WITH swaps AS ({_swaps()}),
trades AS (
    SELECT * EXCLUDE (gain0, gain1), gain0::DOUBLE > 0 AS sells0,
        (CASE WHEN sells0 THEN gain0 ELSE gain1 END)::VARCHAR::BIGNUM AS sold,
        ltrim((CASE WHEN sells0 THEN gain1 ELSE gain0 END)::VARCHAR, '-')::BIGNUM AS bought
    FROM (SELECT *, count(*) AS copies FROM swaps GROUP BY ALL)
    WHERE gain0::DOUBLE * gain1::DOUBLE < 0),
pools AS ({_pools()}),
legs AS ({_LEGS}),
matched AS (
    SELECT trades.*, {_token("sold", "entered")}, {_token("bought", "NOT entered")}
    FROM trades LEFT JOIN legs USING (chain_id, block_number, tx_hash, address) GROUP BY ALL),
resolved AS (
    SELECT m.* REPLACE (coalesce(p.project, m.project) AS project,
            coalesce(p.version, m.version) AS version),
        t.from_address AS tx_from, t.to_address AS tx_to,
        coalesce(m.token0, p.token0) AS known0, coalesce(m.token1, p.token1) AS known1,
        coalesce(moved_sold = moved_bought OR (is_pair OR strlen(m.pool) = 66)
            AND (moved_sold < moved_bought) <> sells0, false) AS doubtful,
        coalesce(CASE WHEN sells0 THEN known0 ELSE known1 END,
            CASE WHEN NOT doubtful THEN moved_sold END,
            CASE WHEN strlen(m.pool) = 66 AND sells0 AND moved_sold IS NULL AND t.value = sold
                THEN {NATIVE} END) AS token_sold,
        coalesce(CASE WHEN sells0 THEN known1 ELSE known0 END,
            CASE WHEN NOT doubtful THEN moved_bought END) AS token_bought
    FROM matched m LEFT JOIN pools p USING (chain_id, address, pool)
    LEFT JOIN (SELECT chain_id, block_number, hash AS tx_hash, from_address, to_address, value
        FROM transactions) t USING (chain_id, block_number, tx_hash))
SELECT chain_id, block_number, block_time, tx_index, tx_hash, log_index, project, version, pool,
    address AS project_contract_address, coalesce(taker, tx_from) AS taker, tx_from, tx_to,
    {described("bought")},
    {described("sold")},
    coalesce(CASE WHEN bought_limit * bought_price > sold_limit * sold_price
        THEN {usd("bought")} END, {usd("sold")}, {usd("bought")}) AS amount_usd
FROM (SELECT *, unnest(range(copies)) FROM resolved) {named("bought")}
{named("sold")}"""
