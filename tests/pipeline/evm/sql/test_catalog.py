from tests.pipeline.evm.sql.logs import account, ingest, transfer
from tests.pipeline.evm.sql.test_dex import PAID, POOL, USDC, USER, V2
from tests.storage import rig

LIAR, ODD = account(0x111), account(0x222)


def told(address, symbol, decimals):
    return {"chain_id": 1, "token": {"address": address, "symbol": symbol, "decimals": decimals}}


def test_stored_tokens_name_transfers_and_an_impostor_is_marked(grimoire):
    tokens = (USDC, LIAR, ODD, account(0x333))
    ingest(grimoire, [transfer(token, USER, POOL, 1_500_000) for token in tokens])
    query = "SELECT symbol, amount FROM transfers WHERE standard = 'erc20' ORDER BY token_address"
    assert rig.rows(grimoire.store, query) == [*[(None, None)] * 3, ("USDC", 1.5)]
    grimoire.ingest_records([told(LIAR, "USDC", 6), told(ODD, "a',;--", 5), told(USDC, "X", 0)])
    expected = [("USDC (impostor)", 1.5), ("a',;--", 15), (None, None), ("USDC", 1.5)]
    assert rig.rows(grimoire.store, query) == expected
    assert rig.rows(grimoire.store, "SELECT address FROM tokens WHERE impostor") == [(LIAR,)]


def test_stock_duckdb_gives_golems_answers(grimoire):
    record = rig.loose("traced", 1, logs=[*PAID, transfer(LIAR, USER, POOL, 1), V2])
    inner = {"type": "CALL", "from": POOL, "to": USER, "value": "0x5", "input": "0x"}
    root = {key: record["transaction"][key] for key in ("from", "to", "value", "input")}
    record["trace"] = root | {"type": "CALL", "calls": [inner]}
    grimoire.ingest_records([record, told(LIAR, "USDC", 6)])
    grimoire.compact()
    stock = rig.stock_duckdb(grimoire.store)
    views = ("transactions", "calls", "tokens", "transfers", "dex_trades", "event_signatures")
    macros = "(SELECT checksum_address(address), hex_to_bignum(topic0) FROM logs)"
    for source in (*views, "evt_Swap()", macros):
        query = f"SELECT found::VARCHAR FROM {source} found ORDER BY ALL"
        assert stock.sql(query).fetchall() == rig.rows(grimoire.store, query) != []
    names = stock.sql("SELECT DISTINCT name FROM event_signatures").fetchall()
    assert all("signature" in stock.sql(f"FROM evt_{name}()").columns for (name,) in names)
