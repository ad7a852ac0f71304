from tests.pipeline.evm.sql.logs import account, event, ingest, transfer
from tests.storage.rig import rows

USDC = "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"
WETH = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"
SUSHI_FACTORY = "0xc0aee478e3658e2610c5f7a4a2e1777ce9e4f2ac"
POOL, USER, FAKE, COIN = account(0x900), account(0x901), account(0x902), account(0)
ID = bytes.fromhex(POOL[2:]) + bytes(12)
SOLD, BOUGHT = 3000 * 10**6, 10**18
PAID = [transfer(USDC, USER, POOL, SOLD), transfer(WETH, POOL, USER, BOUGHT)]
TOKENS = "SELECT token_sold_address, token_bought_address FROM dex_trades ORDER BY block_number"


def swap(types, *values, name="Swap"):
    return event(POOL, f"{name}({types.replace('*', ' indexed')})", *values)


def v2(*amounts):
    return swap("address*,uint,uint,uint,uint,address*", FAKE, *amounts, USER)


def v4(*amounts):
    return swap(
        "bytes32*,address*,int128,int128,uint160,uint128,int24,uint24",
        ID,
        FAKE,
        *amounts,
        1,
        1,
        1,
        1,
    )


V2 = v2(SOLD, 0, 0, BOUGHT)


def test_every_design_reads_as_the_same_trade(grimoire):
    v3 = "address*,address*,int256,int256,uint160,uint128,int24"
    swaps = {
        "uniswap 2": V2,
        "uniswap 3": swap(v3, FAKE, USER, SOLD, -BOUGHT, 1, 1, -1),
        "uniswap 4": v4(-SOLD, BOUGHT),
        "pancakeswap 3": swap(v3 + ",uint128,uint128", FAKE, USER, SOLD, -BOUGHT, 1, 1, 1, 0, 0),
        "aerodrome 1": swap(
            "address*,address*,uint,uint,uint,uint", FAKE, USER, SOLD, 0, 0, BOUGHT
        ),
        "curve 1": swap(
            "address*,int128,uint,int128,uint", USER, 1, SOLD, 0, BOUGHT, name="TokenExchange"
        ),
        "balancer 2": swap("bytes32*,address*,address*,uint,uint", ID, USDC, WETH, SOLD, BOUGHT),
    }
    ingest(grimoire, *([*PAID, log] for log in swaps.values()))
    query = """SELECT project || ' ' || version, pool[:42], token_sold_symbol, token_sold_amount,
        token_bought_symbol, token_bought_amount_raw FROM dex_trades ORDER BY block_number"""
    trade = (POOL, "USDC", 3000, "WETH", str(BOUGHT))
    assert rows(grimoire.store, query) == [(name, *trade) for name in swaps]


def test_a_token_in_doubt_is_null(grimoire):
    taxed = [PAID[0], transfer(WETH, POOL, USER, BOUGHT - 1), transfer(WETH, POOL, FAKE, 1), V2]
    forged = [*PAID, transfer(FAKE, POOL, USER, BOUGHT), V2]
    out_of_order = [*PAID, v2(0, SOLD, BOUGHT, 0)]
    flash_loan = [v2(101, 0, 100, 0)]
    ingest(grimoire, taxed, forged, out_of_order, flash_loan, [V2, V2])
    assert rows(grimoire.store, TOKENS) == [(USDC, WETH), (USDC, None), *[(None, None)] * 3]


def test_only_a_known_factory_or_the_pools_own_manager_is_believed(grimoire):
    created = "PairCreated(address indexed, address indexed, address, uint)"
    opened = "Initialize(bytes32 indexed,address indexed,address indexed,"
    opened += "uint24,int24,address,uint160,int24)"
    ingest(
        grimoire,
        [
            event(FAKE, created, FAKE, WETH, POOL, 1),
            event(SUSHI_FACTORY, created, USDC, WETH, POOL, 1),
            V2,
        ],
        [
            event(FAKE, opened, ID, FAKE, WETH, 1, 1, COIN, 1, 1),
            event(POOL, opened, ID, COIN, USDC, 1, 1, COIN, 1, 1),
            v4(BOUGHT, -SOLD),
        ],
    )
    assert rows(grimoire.store, TOKENS) == [(USDC, WETH), (USDC, COIN)]
    query = "SELECT project, token_bought_symbol, token_bought_amount FROM dex_trades ORDER BY 1"
    assert rows(grimoire.store, query) == [("sushiswap", "WETH", 1), ("uniswap", "ETH", 1)]
