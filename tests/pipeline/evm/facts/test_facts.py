import hashlib
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdc
from pipeline.evm.chains import Chains
from pipeline.evm.facts import Facts, text
from pipeline.evm.facts.features import ENCODER_VERSION, MAX_FEATURES, FeatureType, describe, split
from pipeline.evm.facts.keys import ZERO_ADDRESS, MoveKind, address_key
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain

TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
DEPOSIT = "0xe1fffcc4923d04b559f4d29a8bfc6cda04eb5b0d3c460751c2402c5c5cc9109c"
SENDER, CALLEE, STRANGER = ("0x" + digit * 40 for digit in "124")
TOKEN = Chains()[1].wrapped


def word(value):
    return "0x" + (value[2:] if isinstance(value, str) else f"{value % 2**256:x}").zfill(64)


def log(*topics, data="0x"):
    return {"address": TOKEN, "topics": [word(topic) for topic in topics], "data": data}


def facts_of(logs, *, sender=SENDER, receipt=None, **fields):
    transaction = {"hash": word(1), "from": sender, "to": CALLEE, "input": "0xa9059cbb"}
    transaction |= {"blockNumber": 1, "transactionIndex": 0, "value": 10**18, **fields}
    receipt = {"status": 1, "gasUsed": 50_000, "logs": logs, **(receipt or {})}
    record = {"chain_id": 1, "transaction": transaction, "receipt": receipt}
    return Facts.of(decode_objects([record], source="test"))


def test_features_describe_the_behaviour():
    facts = facts_of(
        [log(TRANSFER, SENDER, STRANGER, data=word(5)), log(DEPOSIT, CALLEE, data=word(7))]
    )
    assert [describe(feature) for feature in facts.features] == [
        "calls 0xa9059cbb",
        "gas 32,768 to 65,535",
        "value 1 to 10",
        "2 to 3 logs",
        "token from the sender to a third party",
        "the callee wraps",
        "emits 0xddf252ad1be2…",
        "emits 0xe1fffcc4923d…",
        "0xddf252a… then 0xe1fffcc…",
    ]
    assert facts.move_amount.tolist() == [10**18, 5, 7, 7]
    assert facts.move_from.tolist() == [*map(address_key, (SENDER, SENDER, CALLEE)), ZERO_ADDRESS]
    assert facts.contracts.tolist() == sorted(map(address_key, (CALLEE, TOKEN)))
    assert np.array_equal(facts.vectors, hdc.encode(facts.features, facts.feature_offsets))


def test_the_fingerprint_holds_no_address_and_no_field_that_a_source_may_lack():
    plain = facts_of([log(TRANSFER, SENDER, CALLEE, data=word(5))], to=None)
    other = facts_of(
        [log(TRANSFER, STRANGER, CALLEE, data=word(9)) | {"logIndex": 4}],
        sender=STRANGER,
        to=None,
        nonce=3,
        gasPrice=9,
        receipt={"contractAddress": CALLEE, "status": None},
    )
    assert plain.behaviour_id == other.behaviour_id


def test_unknown_logs_are_not_no_logs():
    assert "logs unknown" in map(describe, facts_of(None).features)
    assert "no logs" in map(describe, facts_of([]).features)


def test_odd_logs_are_no_token_moves():
    logs = [log(), log(TRANSFER), log(TRANSFER, SENDER, CALLEE), log(TRANSFER, SENDER, CALLEE, 9)]
    facts = facts_of(logs)
    assert facts.log_topic_count.tolist() == [0, 1, 3, 4]
    assert (facts.move_log.tolist(), facts.move_kind.tolist()) == (
        [-1, 3],
        [MoveKind.COIN, MoveKind.NFT],
    )


def test_a_huge_transaction_keeps_its_call_and_loses_its_pairs():
    facts = facts_of([log(number << 230) for number in range(1, 1000)])
    kinds = [split(int(feature))[0] for feature in facts.features]
    assert len(kinds) == MAX_FEATURES
    assert kinds[0] == FeatureType.SELECTOR
    assert FeatureType.PAIR not in kinds


@given(st.lists(st.none() | st.binary(min_size=20, max_size=20), max_size=5))
def test_the_kernel_and_python_give_an_address_one_key(addresses):
    column = [address and "0x" + address.hex() for address in addresses]
    keys = text.address_keys(*text.buffers(pa.array(column, pa.string())))
    assert keys.tolist() == [address_key(address) for address in column]


@given(st.integers(-(2**255), 2**255 - 1))
def test_a_data_word_reads_as_a_signed_number(number):
    ((first, second),) = text.leading_words(*text.buffers(pa.array([word(number)])), 2)
    assert first == pytest.approx(number, rel=1e-14)
    assert math.isnan(second)


def test_a_slice_is_the_facts_of_its_rows():
    batch = decode_objects(SimulatedChain(transactions_per_block=30).blocks(3), source="test")
    part = (
        Facts.of(batch)
        .slice(5, batch.tx_offsets[2])
        .slice(batch.tx_offsets[1] - 5, batch.tx_offsets[2] - 5)
    )
    alone = Facts.of(batch.slice(1, 2))
    assert part.transactions.equals(alone.transactions)
    assert np.array_equal(part.vectors[part.vector_row], alone.vectors[alone.vector_row])
    for name in vars(alone).keys() - {"vectors", "vector_row", "batch", "first_row"}:
        np.testing.assert_array_equal(getattr(part, name), getattr(alone, name), err_msg=name)


def test_fingerprints_change_only_with_the_encoder_version():
    logs = [log(TRANSFER, 0, SENDER, data=word(5)), log(DEPOSIT, CALLEE, data=word(7)), log()]
    facts = facts_of(logs)
    stored = b"".join(
        part.tobytes() for part in (facts.behaviour_id, facts.contracts, facts.vectors)
    )
    assert (ENCODER_VERSION, hashlib.sha256(stored).hexdigest()[:16]) == (2, "e6df9360d31c6343")
