import json
import random

import pytest

from pipeline.core.config.names import ChainConfig
from pipeline.evm.chains import SYSTEM_LOGGER, Chains
from pipeline.evm.events import TRANSFERS, events
from tests.pipeline.evm.forms import agreed, database
from tests.pipeline.learning.triage.cases import ZERO, address, batch_of, call
from tests.support import read_records

REAL = (
    *("blocks/mainnet", "blocks/other-chains", "labelled/exploits", "labelled/sampled"),
    *("labelled/protocols", "labelled/arbitrage", "traced/mainnet", "traced/other-chains"),
    *("traced/sampled", "traced/exploits", "traced/replayed", "traced/mev"),
)


@pytest.mark.parametrize("name", REAL)
def test_the_forms_agree_on_real_transactions(real_data, name):
    assert any(agreed(batch_of(read_records(real_data / f"{name}.jsonl.gz"))))


FIELDS = ("coin_logs", "coin_tokens", "fee_logs", "fee_collectors", "early_nfts", "punks")
WRAPPED, FEES = address("wrapped"), address("fee_collectors")
PARTIES = (ZERO, FEES, WRAPPED, address("one"), address("two"))
EMITTERS = (*map(address, FIELDS), address("punks"), WRAPPED, WRAPPED, WRAPPED, SYSTEM_LOGGER)
CHAINS = Chains(
    [
        ChainConfig(id=7, wrapped=WRAPPED, **{field: (address(field),) for field in FIELDS}),
        ChainConfig(id=8, wrapped=WRAPPED, unwraps_as_burns=False, minting_types=(100,)),
    ]
)


def odd_log(dice):
    def word():
        party = int(dice.choice(PARTIES), 16) + dice.choice([0, 0, 0, 7 << 200])
        return dice.choice([0, 1, 1, 2, 33, 64, 160, 1 << 128, 1 << 255, 2**256 - 1, party])

    event = dice.choice(events(*TRANSFERS) + events("transfer", form="erc20") * 4)
    count = dice.choice([event.topic_count] * 6 + [1, 2, 3, 4])
    topics = [
        int(dice.choice(PARTIES), 16) + dice.choice([0, 0, 1 << 255]) for _ in range(count - 1)
    ]
    words = [word() for _ in range(dice.choice([event.word_count] * 5 + [0, 1, 5]))]
    if "ids" in event.places:
        words = [64, 160, 2, word(), word(), 2, word(), word()][: dice.choice([8, 8, 8, 7])]
        words[dice.randrange(len(words))] = word()
    return {
        "address": dice.choice(EMITTERS),
        "topics": [event.topic, *(f"0x{topic:064x}" for topic in topics)],
        "data": "0x" + "".join(f"{w:064x}" for w in words) + dice.choice(["", "", "", "ab"]),
    }


def odd_frame(dice, depth):
    return {
        "type": dice.choice(
            ["CALL", "CALL", "CALLCODE", "DELEGATECALL", "CREATE2", "SELFDESTRUCT"]
        ),
        "from": dice.choice(PARTIES),
        "to": dice.choice(PARTIES),
        "value": hex(dice.choice([0, 1, 10**20])),
        "calls": [odd_frame(dice, depth + 1) for _ in range(dice.randrange(3 - depth))],
        **({"error": "execution reverted"} if dice.random() < 0.15 else {}),
    }


def odd_record(dice):
    logs = [odd_log(dice) for _ in range(dice.randrange(12))]
    parties = {"sender": dice.choice(PARTIES), "to": dice.choice([*PARTIES, None])}
    record = call(*logs, **parties, value=dice.choice([0, 1, 10**20]))
    record["chain_id"] = dice.choice([7, 7, 8, 9])
    record["transaction"] |= dice.choice([{}, {}, {"type": "0x64"}, {"mint": "0x5"}])
    record["receipt"]["status"] = dice.choice(["0x1"] * 8 + ["0x0", None])
    if dice.random() < 0.4:
        root = {"from": parties["sender"], "to": parties["to"] or address("made")}
        root |= {"type": "CALL" if parties["to"] else "CREATE"}
        record["trace"] = odd_frame(dice, 0) | root | {"value": record["transaction"]["value"]}
    return record


def test_the_forms_agree_on_odd_logs_and_calls():
    dice = random.Random(1)
    found = [
        t for row in agreed(batch_of([odd_record(dice) for _ in range(1500)]), CHAINS) for t in row
    ]
    assert {t.standard for t in found} == {"native", "erc20", "erc721", "erc1155"}
    assert {t.kind for t in found} == {"value", "transfer", "mint", "burn", "wrap", "unwrap"}
    assert any(t.inferred for t in found)
    assert any(t.call for t in found)


def scans(step):
    own = [step["extra_info"]] if "Table" in step["extra_info"] else []
    return own + [scan for child in step["children"] for scan in scans(child)]


@pytest.mark.parametrize(
    ("condition", "column"), [("tx_hash = 3", "hash"), ("block_number > 3", "block_number")]
)
def test_a_filter_reaches_every_scan(condition, column):
    dice = random.Random(2)
    connection = database(batch_of([odd_record(dice) for _ in range(20)]), CHAINS)
    connection.execute("SET disabled_optimizers = 'statistics_propagation'")
    plan = connection.execute(f"EXPLAIN (FORMAT json) FROM transfers WHERE {condition}").fetchone()
    assert {column in str(scan.get("Filters")) for scan in scans(json.loads(plan[1])[0])} == {True}
