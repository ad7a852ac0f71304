from collections import Counter

import eth_abi
import pytest

from pipeline.core.errors import NotFoundError, UsageError
from pipeline.evm import transfers
from pipeline.evm.names import Names
from pipeline.evm.transaction import unpack
from pipeline.query.explain import flows
from pipeline.query.explain.logs import describe_log
from tests.pipeline.learning.triage.cases import (
    ALICE,
    BOB,
    ETHER,
    POOL,
    ROUTER,
    USDC,
    VAULT,
    WETH,
    ZERO,
    address,
    batch_of,
    call,
    log,
    transfer,
)
from tests.pipeline.query.queue.story import THIEF, at, hash_of, theft
from tests.support import read_records

NAMES = Names()
TOKEN = address("a token with no name")
DEPOSIT, WITHDRAWAL = "Deposit(address,uint256)", "Withdrawal(address,uint256)"


def stored(record):
    return unpack(batch_of([record]))[0]


def net(record):
    one = stored(record)
    parties = flows.describe_net(one, NAMES)
    return {p.address: {c.symbol or c.token: c.units or c.raw for c in p.changes} for p in parties}


def test_eth_that_a_router_wraps_is_counted_once():
    swap = call(
        log(WETH, DEPOSIT, [ROUTER], ETHER),
        transfer(WETH, ROUTER, POOL, ETHER),
        transfer(USDC, POOL, ALICE, 1_999_000_001),
        value=ETHER,
    )
    assert net(swap) == {
        ALICE: {"ETH": "-1", "USDC": "1999.000001"},
        POOL: {"ETH": "1", "USDC": "-1999.000001"},
    }


@pytest.mark.parametrize(
    "logs",
    [
        [log(WETH, DEPOSIT, [ALICE], ETHER)],
        [transfer(WETH, ZERO, ALICE, ETHER)],
        [transfer(WETH, ZERO, ALICE, ETHER), log(WETH, DEPOSIT, [ALICE], ETHER)],
    ],
)
def test_wrapping_is_one_flow_and_enriches_nobody_however_it_is_logged(logs):
    record = call(*logs, to=WETH, value=ETHER)
    assert [m.kind for m in transfers.transfers_of(stored(record), NAMES.chain(1))] == [
        "value",
        "wrap",
    ]
    assert net(record) == {}


def test_unwrapping_and_look_alike_events_change_nothing():
    assert net(call(log(WETH, WITHDRAWAL, [ALICE], ETHER), to=WETH)) == {}
    assert (
        transfers.transfers_of(stored(call(log(VAULT, DEPOSIT, [ALICE], 5))), NAMES.chain(1)) == []
    )


def test_a_failed_call_moves_no_value():
    record = call(to=BOB, value=ETHER)
    assert net(record) == {ALICE: {"ETH": "-1"}, BOB: {"ETH": "1"}}
    record["receipt"]["status"] = "0x0"
    assert net(record) == {}


def test_amounts_are_exact_beyond_256_bits():
    most = 2**256 - 1
    record = call(*[transfer(TOKEN, ZERO, BOB, most)] * 2, transfer(TOKEN, BOB, ZERO, 1))
    assert net(record) == {BOB: {TOKEN: str(2 * most - 1)}}


def test_nfts_are_counted_under_all_three_events():
    one = "TransferSingle(address,address,address,uint256,uint256)"
    many = "TransferBatch(address,address,address,uint256[],uint256[])"
    record = call(
        log(TOKEN, "Transfer(address,address,uint256)", [ALICE, BOB, hex(2**200)]),
        log(TOKEN, one, [ROUTER, ALICE, BOB], 7, 10),
        log(TOKEN, many, [ROUTER, ALICE, BOB], 64, 160, 2, 8, 9, 2, 100, 1000),
        log(TOKEN, many, [ROUTER, ALICE, BOB], 2**255, 64, 2**255),
    )
    assert [m.token_id for m in transfers.transfers_of(stored(record), NAMES.chain(1))] == [
        2**200,
        7,
        8,
        9,
    ]
    one = stored(record)
    _, bob = flows.describe_net(one, NAMES)
    gained = {int(change.token_id): change.raw for change in bob.changes}
    assert gained == {2**200: "1", 7: "10", 8: "100", 9: "1000"}


def test_logs_are_decoded_by_the_layout_that_fits():
    swap = "Swap(address,address,int256,int256,uint160,uint128,int24)"
    registered = log(POOL, "NameRegistered(string,bytes32,address,uint256,uint256)", ["0x01", BOB])
    registered["data"] += eth_abi.encode(["string", "uint256", "uint256"], ["é", 1, 2]).hex()
    record = call(
        log(POOL, swap, [ALICE, BOB], 2**256 - 5, 6, 7, 8, 2**256 - 9),
        log(TOKEN, "Transfer(address,address,uint256)", [ALICE, BOB, "0x2a"]),
        registered,
    )
    swapped, moved, named = (describe_log(one, NAMES) for one in stored(record).logs)
    assert (swapped.event, swapped.arguments["amount0"], swapped.arguments["tick"]) == (
        "Swap",
        "-5",
        "-9",
    )
    assert moved.arguments == {"from": ALICE, "to": BOB, "tokenId": "42"}
    assert named.arguments["name"] == "é"


@pytest.mark.parametrize(
    "words", [(), (1,), (2**255, 0, 0), (96, 0, 0, 2**255), (96, 0, 0, 1, 2**256 - 1)]
)
def test_a_log_that_fits_no_layout_stays_raw(words):
    event = "NameRegistered(string,bytes32,address,uint256,uint256)"
    (raw,) = stored(call(log(POOL, event, ["0x01", BOB], *words))).logs
    described = describe_log(raw, NAMES)
    assert (described.event, described.arguments, described.data) == (
        "NameRegistered",
        None,
        raw["data"],
    )


def test_explain_accounts_for_the_theft_alike_before_and_after_compaction(stocked, story):
    again = at(9000, theft())
    stocked.ingest_records([again])
    case = stocked.explain(f"https://etherscan.io/tx/{hash_of(again)}#eventlog")
    assert [(p.address, p.role, p.changes[0].units) for p in case.net] == [
        (THIEF, "sender", "40000000"),
        (VAULT, None, "-40000000"),
    ]
    assert sum(signal.share for signal in case.signals) == pytest.approx(1)
    assert case.names == {USDC: "USDC"}
    assert case.similar[0].hash == hash_of(story.theft)
    assert case.familiarity.verdict == "familiar"
    assert stocked.explain(hash_of(story.theft)).similar == []
    stocked.compact()
    assert stocked.explain(hash_of(again)) == case


def test_a_hash_must_be_whole_stored_and_on_one_chain(grimoire):
    record = call()
    grimoire.ingest_records([at(0, record), at(0, record, chain_id=61)])
    with pytest.raises(UsageError, match="64 hex digits"):
        grimoire.explain("0x1234")
    with pytest.raises(NotFoundError, match="holds no transaction"):
        grimoire.explain("0x" + "ab" * 32)
    with pytest.raises(UsageError, match="chains 1 and 61"):
        grimoire.explain(hash_of(record))
    assert grimoire.explain(hash_of(record), chain_id=61, recall=False).chain == "chain 61"


def test_a_transaction_with_only_the_required_fields_is_explained(grimoire, golem):
    bare = {
        key: call()["transaction"][key]
        for key in ("hash", "from", "blockNumber", "transactionIndex")
    }
    grimoire.ingest_records([{"chain_id": 1, "transaction": bare}])
    assert "unknown: the source had none" in golem("explain", bare["hash"]).stdout
    assert golem("explain", bare["hash"], "--json").rows[0]["logs"] is None
    assert bare["hash"] in golem("top").stdout


def test_text_from_a_chain_cannot_steer_the_terminal(grimoire, golem):
    registered = log(POOL, "NameRegistered(string,bytes32,address,uint256,uint256)", ["0x01", BOB])
    name = "\x1b[2J[red]x\n"
    registered["data"] += eth_abi.encode(["string", "uint256", "uint256"], [name, 1, 2]).hex()
    grimoire.ingest_records([record := call(registered)])
    assert r"name=\x1b[2J[red]x\n" in golem("explain", hash_of(record), "--no-recall").stdout


def test_on_real_exploits_each_asset_balances(real_data):
    records = read_records(real_data / "labelled/exploits.jsonl.gz")
    flowing = 0
    for one in unpack(batch_of(records)):
        chain = NAMES.chain(one.row["chain_id"])
        moves = [move for move in transfers.transfers_of(one, chain) if move.receiver]
        totals = Counter()
        for assets in transfers.net_changes(moves, chain).values():
            totals.update(assets)
        for move in moves:
            sign = (move.receiver == ZERO) - (move.payer == ZERO)
            if move.token is None:
                sign += (move.receiver == chain.wrapped) - (move.payer == chain.wrapped)
            totals[move.asset(chain)] += sign * move.amount
        assert not any(totals.values()), one.row["hash"]
        flowing += bool(moves)
    assert flowing > 150


@pytest.mark.parametrize("columns", [81, 140])
def test_the_longest_real_exploits_fit_a_few_screens(real_data, grimoire, golem, columns):
    records = read_records(real_data / "labelled/exploits.jsonl.gz")
    longest = sorted(records, key=lambda record: -len(record["receipt"]["logs"]))[:6]
    assert len(longest[0]["receipt"]["logs"]) > 500
    grimoire.ingest_records(longest)
    for record in longest:
        command = "explain", hash_of(record), "--no-recall"
        lines = golem(*command, env={"COLUMNS": str(columns)}).stdout.splitlines()
        assert len(lines) < 170
        assert [line for line in lines if len(line) > columns and " " in line.strip()] == []
    whole = golem(*command, "--full").stdout
    assert whole.count(" at ") >= len(record["receipt"]["logs"])
    assert "--full shows all" not in whole
