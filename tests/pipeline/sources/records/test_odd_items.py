import json

import pytest

from pipeline.core.config.names import ChainConfig
from pipeline.evm.chains import Chains
from pipeline.sources.records import decode_lines
from tests.storage.rig import block, digest, receipt


def decoded(record, **options):
    return decode_lines([json.dumps(record).encode()], source="test", **options)


@pytest.mark.parametrize("hole", [[], [None]])
def test_a_missing_receipt_leaves_only_its_logs_unknown(hole, caplog):
    record = block(1, ["a", "b", "c"], logs=2)
    record["receipts"][1:2] = hole
    batch = decoded(record)
    assert batch.transactions["log_count"].to_pylist() == [2, None, 2]
    assert batch.transactions["status"].to_pylist() == [1, None, 1]
    assert batch.logs["topic0"][2].as_py() == digest("c 0")
    assert batch.records["cause"].to_pylist() == [None]
    assert digest("b") in caplog.text


def test_a_spare_receipt_is_rejected_alone():
    record = block(1, ["a", "b"])
    record["receipts"].insert(0, receipt("bridge", 3))
    batch = decoded(record)
    assert batch.transactions["log_count"].to_pylist() == [1, 1]
    assert digest("bridge") in batch.records["cause"][1].as_py()


@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
def test_the_size_of_a_time_tells_its_unit(ticks):
    batch = decoded(block(1, timestamp=hex(1_750_000_001 * ticks - 1)))
    assert batch.records["timestamp"].to_pylist() == [1_750_000_000]


def test_the_chain_tells_the_unit_where_the_size_does_not():
    record, chains = block(1, timestamp=hex(90_500)), Chains([ChainConfig(id=1, time_unit="ms")])
    assert decoded(record).records["timestamp"].to_pylist() == [90_500]
    assert decoded(record, chains=chains).records["timestamp"].to_pylist() == [90]
