import pytest

from pipeline.evm.chains import ZERO_ADDRESS
from storage.sql import session
from tests.pipeline.learning.triage.cases import address, call, log
from tests.pipeline.query.queue.story import LAIR, THIEF, at

KITTIES = "0x06012c8cf97bead5deae237070f9587f8e7a266d"
BREEDER = address("breeder")


@pytest.mark.parametrize("compacted", [False, True])
def test_transfers_by_party_are_the_same_through_the_index(stocked, monkeypatch, compacted):
    event, parties = "Transfer(address,address,uint256)", (int(BREEDER, 16), int(LAIR, 16))
    sold, born = log(KITTIES, event, (), *parties, 7), log(KITTIES, event, (), 0, parties[0], 8)
    stocked.ingest_records([at(9000, call(sold)), at(9000, call(born))])
    if compacted:
        stocked.compact()
    for condition, params, count in [
        ("from_address = $1 OR to_address = $1", [LAIR], 3),
        ("from_address IN (?, ?)", [BREEDER, THIEF], 1),
        ("from_address = ? AND token_address = ?", [ZERO_ADDRESS, KITTIES], 1),
    ]:
        query = f"FROM transfers WHERE {condition} ORDER BY tx_hash, log_index"
        monkeypatch.setattr(session, "FEW_FILES", 1000)
        scanned = stocked.sql(query, params)
        monkeypatch.setattr(session, "FEW_FILES", 0)
        assert (stocked.sql(query, params), len(scanned)) == (scanned, count)
