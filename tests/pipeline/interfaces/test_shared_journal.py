"""Teaching, `verify` and `repair` on data directories that share a bucket."""

import pytest

from pipeline import Grimoire
from pipeline.core import load_config
from pipeline.sources.simulated import SimulatedChain

ADDRESSES = [f"0x{digit * 40}" for digit in "12"]


@pytest.fixture
def host(tmp_path):
    config = load_config(flags={"store.bucket": (tmp_path / "bucket").as_uri()})
    return lambda name: Grimoire(tmp_path / name, config=config)


def test_the_bucket_and_a_copy_mend_each_others_journal(host, tmp_path):
    host("owner").ingest_records(SimulatedChain(transactions_per_block=5).blocks(2))
    for address in ADDRESSES:
        host("desk").watch(address)
    assert not list((tmp_path / "desk").rglob("receipt.json"))  # it took no shard for that
    assert len(host("owner").watches()) == 2

    first, second = sorted((tmp_path / "bucket/journal").iterdir())
    first.unlink()
    second.write_bytes(second.read_bytes()[:-1])
    assert [(each.path, each.problem) for each in host("owner").verify()] == [
        (first.as_uri(), "it is missing"),
        (second.as_uri(), "it fails its checksum"),
    ]
    host("owner").repair()
    assert host("owner").verify() == []

    (tmp_path / "owner/journal.mdb").unlink()
    host("owner").repair()
    for name in ("owner", "new"):
        assert sorted(each.address for each in host(name).watches()) == ADDRESSES
