import pytest

from benchmarks.memories import flash_loan_precision
from pipeline.core.errors import UsageError
from pipeline.evm.names import Names
from pipeline.learning.memories.vocabulary import SIGNAL_WORDS, feature_words, log_condition
from pipeline.learning.triage.weights import WEIGHTS
from pipeline.query.memories.familiarity import familiarity
from pipeline.sources.simulated import SimulatedChain
from tests.support import read_records

USDC = "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"
BALANCER = "0xba12222222228d8ba445958a75a0704d566bf2c8"


def hashes(grimoire, expression, **options):
    return {row.hash for row in grimoire.find(expression, n=10**6, **options)}


def selected(grimoire, query):
    return {row[0] for row in grimoire.store.sql(query).rows}


def test_flash_loans_found_do_lend_and_repay(real_grimoire):
    confirmed, found = flash_loan_precision(real_grimoire)
    assert found > 50
    assert confirmed / found >= 0.9


def test_a_sum_is_an_intersection_with_the_highest_score_first(real_grimoire):
    loans, swaps = hashes(real_grimoire, "flash_loan"), hashes(real_grimoire, "swap")
    rows = real_grimoire.find("Flash-Loan swap", n=1000)
    assert {row.hash for row in rows} == loans & swaps != loans
    assert [row.score for row in rows] == sorted((row.score for row in rows), reverse=True)
    assert all({"flash_loan", "swap"} <= set(row.concepts) and 0 < row.match < 1 for row in rows)


def test_a_product_needs_both_at_one_contract(real_grimoire):
    lent_by_balancer = selected(
        real_grimoire,
        f"SELECT tx_hash FROM logs WHERE address = '{BALANCER}' AND topic0 LIKE '0x0d7d75e01ab9%'",
    )
    assert hashes(real_grimoire, f"flash_loan * {BALANCER}") == lent_by_balancer != set()
    assert hashes(real_grimoire, f"flash_loan + {BALANCER}") > lent_by_balancer


def test_a_token_is_also_at_the_pool_that_trades_it(real_grimoire):
    expected = selected(
        real_grimoire,
        f"""SELECT tx_hash FROM logs JOIN token_transfers USING (chain_id, tx_hash)
            WHERE chain_id = 1 AND token_address = '{USDC}' AND {log_condition("swap")}
              AND address IN (from_address, to_address)""",
    )
    assert hashes(real_grimoire, "usdc * swap", chain_id=1) == expected != set()
    assert hashes(real_grimoire, "usdc + swap", chain_id=1) > expected


@pytest.mark.parametrize(
    ("word", "condition"),
    [
        ("failed", "status = 0"),
        ("deployment", "to_address IS NULL"),
        ("whale", "value_eth >= 100"),
        ("high_gas", "gas_used >= 1048576"),
        ("many_logs", "log_count >= 32"),
    ],
)
def test_a_word_means_what_the_manual_says(real_grimoire, word, condition):
    expected = selected(real_grimoire, f"SELECT hash FROM transactions WHERE {condition}")
    assert hashes(real_grimoire, word) == expected != set()


def test_every_word_holds_of_some_real_transaction_and_its_logs_agree(real_grimoire):
    assert {column.removeprefix("signal_") for column, _ in SIGNAL_WORDS.values()} <= set(WEIGHTS)
    for word in feature_words().keys() - {"liquidation"}:
        (row,) = real_grimoire.find(word, n=1)
        if condition := log_condition(word):
            query = f"SELECT 1 FROM logs WHERE tx_hash = '{row.hash}' AND {condition}"
            assert selected(real_grimoire, query), word


def test_real_liquidations_are_found(grimoire, real_data):
    records = [
        r for r in read_records(real_data / "labelled/arbitrage.jsonl.gz") if r["chain_id"] == 1
    ]
    grimoire.ingest_records(records)
    expected = {r["transaction"]["hash"] for r in records if r["label"] == "liquidation"}
    assert hashes(grimoire, "liquidation") == expected != set()


@pytest.mark.parametrize("text", ["swop", "swap'; DROP TABLE logs; --", "0x12' OR 1=1", "(swap)"])
def test_an_unknown_word_lists_the_known_ones(grimoire, text):
    with pytest.raises(UsageError, match=r"Known words: .*flash_loan"):
        grimoire.find(text)


def test_a_name_of_another_chain_finds_nothing(real_grimoire):
    assert real_grimoire.find("swap * opensea", chain_id=56) == []


def test_a_store_of_empty_blocks_has_nothing_to_find(grimoire):
    grimoire.ingest_records(SimulatedChain(transactions_per_block=0).blocks(2))
    assert grimoire.find("fresh_contract") == []


def test_familiarity_looks_only_at_what_came_before(demo):
    store, (loan, re_entry, *_) = demo[0].store, demo[1]
    plain = "SELECT hash FROM transactions WHERE input = '0x' ORDER BY block_number DESC, tx_index"
    first = "SELECT hash FROM transactions ORDER BY block_number, tx_index"
    (payment,), (earliest,) = (store.sql(f"{query} LIMIT 1").rows[0] for query in (plain, first))
    rows = store.find([payment, loan.hash, re_entry.hash, earliest]).transactions.to_pylist()
    judged = [familiarity(store, Names(), row) for row in rows]
    assert [one.verdict for one in judged] == ["familiar", "new mix", "unknown", "unknown"]
    assert judged[0].novelty == 0 < judged[1].novelty < judged[2].novelty
    assert judged[1].unknown_parts == [f"calls {rows[1]['input'][:10]}"]
    assert judged[0].ancestors == []
