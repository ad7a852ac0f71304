import numpy as np
import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.errors import UsageError
from pipeline.evm.control import SAFE_LIBRARIES
from pipeline.evm.facts import Facts
from pipeline.evm.kinds import DEFINITIONS, Kind
from pipeline.learning.kinds.kinds import Kinds, with_kinds
from pipeline.learning.kinds.money import Money
from tests.pipeline.learning.triage.cases import (
    ALICE,
    BOB,
    DOLLAR,
    ETHER,
    POOL,
    USDC,
    VAULT,
    WETH,
    ZERO,
    address,
    batch_of,
    call,
    deployed,
    log,
    safe_execution,
    transfer,
)
from tests.support import ROOT, read_records

TOKEN, BOT, OTHER_POOL = map(address, ("token", "bot", "other pool"))
NEW = {"to": deployed(ALICE, 3), "nonce": 4}
PAYEE, LOOK_ALIKE = "0x" + "b2" * 20, "0xb2b2" + "7e" * 16 + "b2b2"
BORROW = log(VAULT, "Borrow(address,uint256,uint256,uint256)")
FLASH = log(VAULT, "FlashLoan(address,address,uint256)")


def usdc(payer, receiver, dollars):
    return transfer(USDC, payer, receiver, dollars * DOLLAR)


def swap(trader, pool, paid, got):
    event = log(pool, "Swap(address,uint256,uint256,uint256,uint256,address)", (trader, trader))
    return transfer(paid[0], trader, pool, paid[1]), transfer(got[0], pool, trader, got[1]), event


def buy(trader, dollars, tokens, pool=POOL):
    return swap(trader, pool, (USDC, dollars * DOLLAR), (TOKEN, tokens))


def sell(trader, tokens, dollars, pool=POOL):
    return swap(trader, pool, (TOKEN, tokens), (USDC, dollars * DOLLAR))


def ring(trader, paid, got):
    return *buy(trader, paid, 77), *sell(trader, 77, got, OTHER_POOL)


def executed(code):
    record = safe_execution(VAULT, code)
    record["receipt"]["logs"] = [log(VAULT, "ExecutionSuccess(bytes32,uint256)", (), 1, 0)]
    return record


def in_one_block(*records):
    for index, record in enumerate(records):
        record["transaction"] |= {"blockNumber": "0x7", "transactionIndex": hex(index)}
    return records


def sorted_by(learner, records):
    """Give each record's kind and dollars, where USDC alone has a price."""
    batch = batch_of(records)
    prices = [1 / DOLLAR if each == USDC else None for each in batch.logs["address"].to_pylist()]
    logs = batch.logs.append_column("price", [np.array(prices, float)])
    logs = logs.append_column("price_limit", [np.full(len(prices), 1e18)])
    facts = Facts.of(type(batch)(batch.records, batch.transactions, logs, batch.calls))
    rows = with_kinds(Money(facts), [(learner, np.ones(len(facts), bool))]).transactions
    dollars = [usd and round(usd) for usd in rows["usd"].to_pylist()]
    return list(zip(rows["kind"].to_pylist(), dollars, strict=True))


def kinds(*records):
    return [kind for kind, _ in sorted_by(Kinds(), records)]


CASES = {
    "a payment": (call(usdc(ALICE, BOB, 5_000_000), to=USDC), "transfer", 5_000_000),
    "an unpriced payment": (call(value=ETHER, to=BOB, data="0x"), "transfer", None),
    "a sale's buyer is no victim": (call(*sell(ALICE, 9, 2_000_000)), "swap", 2_000_000),
    "a ring's stake is its profit": (call(*ring(BOT, 90_000, 90_040), to=BOT), "arbitrage", 40),
    "a ring that keeps most": (call(*ring(BOT, 100, 50_100), to=BOT), "unexplained_gain", 50_000),
    "a ring by new code": (call(*ring(NEW["to"], 90_000, 92_000), **NEW), "unexplained_gain", 2000),
    "a repaid loan is no gain": (
        call(usdc(VAULT, BOT, 10**7), *ring(BOT, 900, 903), usdc(BOT, VAULT, 10**7), FLASH, to=BOT),
        "arbitrage",
        3,
    ),
    "a borrow": (call(usdc(VAULT, ALICE, 2_000_000), BORROW, to=VAULT), "lending", 2_000_000),
    "a borrow by new code, handed on": (
        call(usdc(NEW["to"], VAULT, 10), usdc(VAULT, BOB, 80_010), BORROW, **NEW),
        "unexplained_gain",
        80_000,
    ),
    "an unpriced theft": (call(transfer(TOKEN, VAULT, ALICE, 9), **NEW), "unexplained_gain", None),
    "emptying one's own contract": (call(usdc(NEW["to"], ALICE, 9_000), **NEW), "claim", 9_000),
    "shares are burned": (
        call(transfer(VAULT, ALICE, ZERO, 5), usdc(VAULT, ALICE, 900_000), to=VAULT, nonce=2),
        "liquidity",
        900_000,
    ),
    "an exchange's sweep": (call(usdc(BOB, ALICE, 3_000_000), to=USDC), "transfer", 3_000_000),
    "the same by a newcomer": (
        call(usdc(BOB, ALICE, 3_000_000), to=USDC, nonce=0),
        "unexplained_gain",
        3_000_000,
    ),
    "many wallets lose": (
        call(*(usdc(address(n), BOB, 3_000) for n in range(6)), nonce=40),
        "unexplained_gain",
        18_000,
    ),
    "a bridge pays out": (
        call(usdc(VAULT, ALICE, 400_000), log(VAULT, "RelayedMessage(bytes32)"), nonce=40),
        "bridge",
        400_000,
    ),
    "a wrap": (
        call(log(WETH, "Deposit(address,uint256)", [ALICE], ETHER), to=WETH, value=ETHER),
        "wrap",
        None,
    ),
    "cents beside an unpriced theft": (
        call(transfer(TOKEN, VAULT, ALICE, 9), transfer(USDC, VAULT, ALICE, 25_000), **NEW),
        "unexplained_gain",
        None,
    ),
    "a Safe runs foreign code": (executed(BOB), "control", None),
    "a Safe runs its library": (executed(min(SAFE_LIBRARIES)), "other", None),
    "an upgrade": (call(log(VAULT, "Upgraded(address)", [BOB])), "control", None),
    "a new proxy": (
        call(log(VAULT, "Upgraded(address)", [BOB]), log(VAULT, "Initialized(uint8)")),
        "deployment",
        None,
    ),
    "a new token": (call(transfer(TOKEN, ZERO, ALICE, 10**9), to=None), "launch", None),
    "an allowance": (call(log(USDC, "Approval(address,address,uint256)")), "approval", None),
    "a silent call": (call(), "other", None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_row_has_the_kind_and_the_stake_of_what_happened(case):
    record, *expected = CASES[case]
    assert sorted_by(Kinds(), [record]) == [tuple(expected)]


def sandwich():
    return in_one_block(
        call(*buy(BOT, 1_000, 500), to=BOT),
        call(*buy(BOB, 300, 100), sender=BOB),
        call(*sell(BOT, 500, 1_020), to=BOT, sender=address("another key")),
    )


def poisoning():
    return [
        call(usdc(ALICE, PAYEE, 5_000), to=USDC),
        call(usdc(ALICE, LOOK_ALIKE, 0), sender=BOB),
        call(usdc(ALICE, PAYEE, 100), to=USDC),
        call(usdc(ALICE, LOOK_ALIKE, 90_000), to=USDC),
    ]


def test_a_sandwich_needs_a_victim_between_its_trades_in_one_block():
    front, victim, back = sandwich()
    assert kinds(front, victim, back) == ["swap", "swap", "sandwich"]
    assert kinds(victim, front, back) == ["swap"] * 3
    back["transaction"]["blockNumber"] = "0x8"
    assert kinds(front, victim, back) == ["swap"] * 3


def test_planting_a_look_alike_and_paying_it_are_poisoning():
    assert kinds(*poisoning()) == ["transfer", "poisoning", "transfer", "poisoning"]
    assert kinds(*poisoning()[1:]) == ["transfer"] * 3


def test_kinds_are_the_same_row_by_row_through_checkpoints():
    records, learner, found = [*sandwich(), *poisoning()], Kinds(), []
    for record in records:
        found += sorted_by(learner, [record])
        state, learner = learner.snapshot(), Kinds()
        learner.restore(state)
    assert found == sorted_by(Kinds(), records)


def stored(grimoire):
    rows = grimoire.store.query("SELECT hash, kind FROM transactions").to_pylist()
    return {row["hash"]: row["kind"] for row in rows}


def traced(record, *calls):
    told = {key: record["transaction"][key] for key in ("from", "to", "value", "input")}
    return {**record, "trace": {"type": "CALL", **told, "calls": list(calls)}}


def test_a_later_trace_corrects_a_kind_and_keeps_what_neighbours_showed(grimoire):
    theft, (front, victim, back) = call(**NEW), sandwich()
    hashes = [record["transaction"]["hash"] for record in (theft, back)]
    grimoire.ingest_records([front, victim, back, theft])
    assert [stored(grimoire)[each] for each in hashes] == ["other", "sandwich"]
    taken = {"type": "CALL", "from": VAULT, "to": ALICE, "value": hex(ETHER), "input": "0x"}
    grimoire.ingest_records([traced(back), traced(theft, taken)])
    assert [stored(grimoire)[each] for each in hashes] == ["unexplained_gain", "sandwich"]


def test_top_and_find_take_kinds_and_dollars(tmp_path, golem):
    grimoire = Grimoire(tmp_path / "store", config=GolemConfig())
    names = ("a payment", "a borrow", "many wallets lose", "the same by a newcomer", "an upgrade")
    grimoire.ingest_records([CASES[name][0] for name in names])
    named = {CASES[name][0]["transaction"]["hash"]: name for name in names}

    def shown(*args):
        return {named[row["hash"]] for row in golem(*args, "--json").rows}

    for verb in (["top", "--no-fold"], ["find"]):
        assert shown(*verb, "--kind", "lending,control") == {"a borrow", "an upgrade"}
        assert shown(*verb, "--min-usd", "2.5e6") == {"a payment", "the same by a newcomer"}
        assert shown(*verb, "--kind", "unexplained-gain", "--min-usd", "2e4") == {names[3]}
    assert shown("find", "unexplained_gain + usdc") == set(names[2:4])
    with pytest.raises(UsageError, match="'theft' is not a kind; the kinds are transfer, swap"):
        grimoire.top(kind="theft")
    with pytest.raises(UsageError, match="from 0 up, not nan"):
        grimoire.find("swap", min_usd=float("nan"))


def test_the_manual_defines_each_kind():
    manual = (ROOT / "docs/kinds.md").read_text()
    assert [kind for kind in Kind if f"| `{kind}` | {DEFINITIONS[kind]} |" not in manual] == []


def test_real_arbitrages_and_liquidations_are_found_untaught(grimoire, real_data):
    labelled, blocks = real_data / "labelled/arbitrage.jsonl.gz", real_data / "traced/mev.jsonl.gz"
    grimoire.ingest(labelled, blocks)
    found = stored(grimoire)
    pairs = [(r["label"], found[r["transaction"]["hash"]]) for r in read_records(labelled)]
    right = [k != "arbitrage" if label == "not_arbitrage" else k == label for label, k in pairs]
    assert sum(right) >= 0.9 * len(right)
    liquidations = [each for block in read_records(blocks) for each in block["labels"]]
    assert [found[each] for each in liquidations] == ["liquidation"] * 3
