import json

import pytest
import rlp
from coincurve import PrivateKey
from eth_utils import keccak

from pipeline.evm.calls.authorizations import authorizations_of
from pipeline.evm.events import CONTROL, topics
from pipeline.evm.names import Names
from pipeline.evm.names.signatures import parse_declaration
from pipeline.evm.transaction import Transaction
from pipeline.interfaces.cli import render
from pipeline.query.explain.calls import describe_calls
from pipeline.query.explain.folding import MOST_LINES
from pipeline.query.explain.logs import describe_log
from pipeline.query.queue.results import first_lines

NAMES = Names()


def address(number):
    return f"0x{number + 4096:040x}"


def lines_of(*calls):
    """Each call is (depth, callee), and perhaps fields of its own."""
    rows, path = [], [address(0)]
    for depth, callee, *own in calls:
        del path[depth + 1 :]
        row = {"call_index": len(rows), "depth": depth, "call_type": "CALL", "value": "0"}
        row |= {"from_address": path[-1], "to_address": address(callee), "input": "0x12345678"}
        row |= {"error": None, "reverted": False, **(own[0] if own else {})}
        path.append(path[-1] if row["call_type"] == "DELEGATECALL" else row["to_address"])
        rows.append(row)
    lines = describe_calls(Transaction({**rows[0], "chain_id": 1}, [], rows), NAMES)
    for some in (lines, first_lines(lines, 40), first_lines(lines, 2)):
        assert sum(1 + line.folded for line in some) == len(calls)
    return lines


def test_larger_payments_do_not_hide_a_re_entry_that_pays():
    payments = [(1, 10 + number, {"value": "900"}) for number in range(60)]
    lines = lines_of((0, 1), *payments, (1, 2), (2, 1, {"value": "4"}))
    assert any(line.reenters for line in first_lines(lines, 40))


def test_reads_hops_and_loops_fold_and_the_rest_stays():
    lines = lines_of(
        (0, 1),
        (1, 2, {"call_type": "DELEGATECALL"}),
        (2, 3, {"call_type": "STATICCALL"}),
        *[(2, 4), (2, 5, {"value": "7"})] * 3,
        (2, 6, {"call_type": "DELEGATECALL", "input": "0xa9059cbb" + "00" * 32}),
        (2, 7),
        (3, 1),
    )
    assert [(x.to_address, x.level, x.repeats, x.folded, x.reenters) for x in lines] == [
        (address(1), 0, 1, 2, False),
        (address(4), 1, 3, 2, False),
        (address(5), 1, 3, 2, False),
        (address(6), 1, 1, 0, False),
        (address(7), 1, 1, 0, False),
        (address(1), 2, 1, 0, True),
    ]
    assert lines[0].via == [address(2)]
    assert (lines[3].fit, lines[3].arguments["amount"]) == ("cut", "(cut)")


@pytest.mark.parametrize("deep", [True, False])
def test_one_payment_shows_in_a_huge_tree(deep):
    crowd = [(at if deep else 1, at + 1) for at in range(1, 1024 if deep else 50_000)]
    lines = lines_of((0, 1), *crowd, (1024 if deep else 2, 0, {"value": "5"}))
    assert len(lines) == MOST_LINES
    assert first_lines(lines, 40)[-1].value.units == "0.000000000000000005"


def test_a_delegation_names_its_signer_or_says_why_it_is_void():
    def read(chain_id, **changed):
        message = b"\5" + rlp.encode([chain_id, bytes.fromhex(address(1)[2:]), 3])
        signed = PrivateKey((1).to_bytes(32)).sign_recoverable(message, hasher=keccak)
        entry = {"chainId": hex(chain_id), "address": address(1), "nonce": "0x3"}
        entry |= {"r": f"0x{signed[:32].hex()}", "s": f"0x{signed[32:64].hex()}"}
        entry |= {"yParity": hex(signed[64]), **changed}
        (found,) = authorizations_of({"chain_id": 1, "authorizations": json.dumps([entry])})
        return found.account, found.void

    owner_of_key_one = "0x7e5f4552091a69125d5dfcb7b8c2659029395bdf"
    assert read(1) == read(0) == (owner_of_key_one, None)
    assert read(10) == (owner_of_key_one, "it is signed for chain 10")
    assert read(1, s=hex(2**255)) == (None, "its signature is invalid")


@pytest.mark.parametrize("event", ["AddedOwner", "Upgraded", "EnabledModule", "ChangedGuard"])
@pytest.mark.parametrize("place", ["topic1", "data"])
def test_a_control_event_has_its_argument_in_either_layout(event, place):
    log = dict.fromkeys(["topic1", "topic2", "topic3", "data", "log_index", "address"])
    log |= {"topic0": parse_declaration(f"event {event}(address)").key, place: f"0x{4097:064x}"}
    assert list(describe_log(log, NAMES).arguments.values()) == [address(1)]


def test_every_control_event_has_a_name():
    assert [topic for topic in topics(*CONTROL) if not NAMES.layouts(topic)] == []


def test_look_alike_addresses_are_spelled_apart(grimoire, capsys):
    payee, poisoner = "0x" + "c3" * 20, "0xc3c3" + "7" * 32 + "c3c3"
    for at, to in enumerate([payee, poisoner]):
        sent = {"hash": f"0x{at + 1:064x}", "from": address(at), "to": to, "nonce": 0, "value": 1}
        sent |= {"blockNumber": 1, "transactionIndex": at}
        sent["input"] = "0xa9059cbb" + payee[2:].zfill(64) + "00" * 32
        grimoire.ingest_records([{"chain_id": 1, "timestamp": 1_700_000_000, "transaction": sent}])
    render.queue.print_queue(grimoire.top(fold=False), grimoire.config, grimoire.store)
    queue = capsys.readouterr().out
    assert "0xc3c3c3…c3c3c3" in queue
    assert "0xc3c377…77c3c3" in queue
    render.explanation.print_explanation(
        grimoire.explain(sent["hash"]), grimoire.config, grimoire.store
    )
    account = capsys.readouterr().out
    assert "to=0xc3c3c3…c3c3c3" in account
    assert "moved inside calls is unseen" in account
    assert "0xc3c3…c3c3" not in queue + account


def test_an_impostor_is_marked_in_a_call(grimoire, capsys):
    token = {"address": address(9), "symbol": "USDC", "decimals": 6}
    sent = {"hash": f"0x{1:064x}", "from": address(0), "to": address(9), "nonce": 0, "value": 0}
    sent |= {"blockNumber": 1, "transactionIndex": 0, "input": f"0xa9059cbb{4097:064x}{10**6:064x}"}
    grimoire.ingest_records([{"chain_id": 1, "token": token}, {"chain_id": 1, "transaction": sent}])
    case = grimoire.explain(sent["hash"], recall=False)
    assert "impostor" in case.calls[0].token_amount.symbol
    render.explanation.print_explanation(case, grimoire.config, grimoire.store)
    told = [line for line in capsys.readouterr().out.splitlines() if "USDC" in line]
    assert len(told) >= 2
    assert all(line.count("impostor") == line.count("USDC") for line in told)
