import random

import pytest
from eth_abi import encode

from pipeline.evm.calls import CUT, calls_of, decode_input
from pipeline.evm.calls.abi import read_values
from pipeline.evm.calls.decoding import MOST_CALLS, MOST_DEPTH
from pipeline.evm.calls.wrappers import WRAPPERS
from pipeline.evm.names import Names
from pipeline.evm.names.signatures import parse_declaration

NAMES = Names()
SENDER, SAFE, LIBRARY, TOKEN, PAYEE = ("0x" + digit * 40 for digit in "12345")
EXEC = next(name for name in WRAPPERS if name.startswith("execTransaction("))


def call(declaration, *values):
    function = parse_declaration(declaration)
    return bytes.fromhex(function.key[2:]) + encode([p.type for p in function.parameters], values)


def read(data, to=SAFE):
    row = {"from_address": SENDER, "to_address": to, "value": "0", "input": "0x" + data.hex()}
    return calls_of(row, NAMES)


def through_safe(to, data, operation):
    return call(EXEC, to, 0, data, operation, 0, 0, 0, SENDER, SENDER, b"signed")


def packed(to, value, data):
    return b"\0" + bytes.fromhex(to[2:]) + value.to_bytes(32) + len(data).to_bytes(32) + data


PAY = call("transfer(address,uint256)", PAYEE, 7)


def test_every_wrapper_is_shipped():
    assert [name for name in WRAPPERS if not NAMES.layouts(parse_declaration(name).key)] == []


def test_a_multi_send_acts_for_the_safe_that_delegates_to_it():
    batch = call("multiSend(bytes)", packed(TOKEN, 0, PAY) + packed(PAYEE, 9, b""))
    found = read(through_safe(LIBRARY, batch, 1))
    assert [(c.depth, c.call_type, c.from_address, c.to_address, c.value) for c in found] == [
        (0, "CALL", SENDER, SAFE, 0),
        (1, "DELEGATECALL", SAFE, LIBRARY, 0),
        (2, "CALL", SAFE, TOKEN, 0),
        (2, "CALL", SAFE, PAYEE, 9),
    ]
    assert found[2].arguments == {"to": PAYEE, "amount": 7}


@pytest.mark.parametrize(
    "execute",
    [
        call("execute(address,uint256,bytes)", TOKEN, 0, PAY),
        call("executeBatch(address[],uint256[],bytes[])", [TOKEN], [], [PAY]),
        call("executeBatch((address,uint256,bytes)[])", [(TOKEN, 0, PAY)]),
        call("execute(bytes32,bytes)", b"", bytes.fromhex(TOKEN[2:]) + bytes(32) + PAY),
        call(
            "execute(bytes32,bytes)",
            b"\1",
            encode(["(address,uint256,bytes)[]"], [[(TOKEN, 0, PAY)]]),
        ),
    ],
    ids=range(5),
)
def test_a_bundle_of_any_entry_point_shows_what_the_account_does(execute):
    old, new = [name for name in WRAPPERS if name.startswith("handleOps")][1:]
    for bundle in (
        call(old, [(SAFE, 0, b"", execute, 0, 0, 0, 0, 0, b"", b"")], SENDER),
        call(new, [(SAFE, 0, b"", execute, b"", 0, b"", b"", b"")], SENDER),
    ):
        last = read(bundle, LIBRARY)[-1]
        assert (last.depth, last.from_address, last.to_address, last.input) == (2, SAFE, TOKEN, PAY)


def test_a_stray_bit_hides_no_delegatecall_and_is_owned_up_to():
    data = bytearray(through_safe(LIBRARY, PAY, 1))
    data[4] = 1
    outer, inner = read(bytes(data))
    assert (outer.fit, inner.call_type, inner.to_address) == ("loose", "DELEGATECALL", LIBRARY)


def test_short_input_is_cut_only_where_it_may_be():
    assert decode_input(PAY[:40], NAMES).arguments is None
    assert decode_input(PAY[:40], NAMES, may_be_cut=True).arguments == {"to": PAYEE, "amount": CUT}


def test_depth_width_and_aliased_offsets_are_bounded():
    deep = PAY
    for _ in range(40):
        deep = call("multicall(bytes[])", [deep])
    assert [c.unread for c in read(deep)] == [False] * MOST_DEPTH + [True]
    wide = read(call("multiSend(bytes)", packed(PAYEE, 1, b"") * 3000))
    assert (len(wide), wide[0].unread) == (MOST_CALLS, True)
    level = (200).to_bytes(32) + (200 * 32).to_bytes(32) * 200
    assert read_values(["uint256[][][][]"], (32).to_bytes(32) + level * 4) is None


def test_values_agree_with_eth_abi_and_damage_raises_nothing():
    types = ["int24", "(bool,string)[2]", "bytes3", "(uint8,address)[]", "bytes[]"]
    values = (-5, ((True, "é"), (False, "")), b"abc", ((1, SAFE), (2, TOKEN)), (b"", b"x" * 33))
    assert read_values(types, encode(types, values)).values == values
    rng = random.Random(1)
    whole = through_safe(LIBRARY, call("multiSend(bytes)", packed(TOKEN, 0, PAY) * 2), 1)
    for _ in range(500):
        data = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, len(whole))])])
        data[rng.randrange(len(data))] = rng.randrange(256)
        assert read(bytes(data))[0].to_address == SAFE
