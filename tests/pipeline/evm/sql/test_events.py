import pytest

from pipeline import Grimoire
from pipeline.core.config import load_config
from storage import Limits
from tests.pipeline.evm.sql.logs import account, event, ingest, transfer
from tests.storage.rig import rows

A, B = account(0xA), account(0xB)
ORDER = (
    "Order(int24 indexed tick, bytes4 tag, int256 delta, uint8[2] pair, (address,bool) who,"
    " string note, bytes blob, uint256[] ids, (uint256,string)[] items, bytes[][] deep, bool ok)"
)


@pytest.fixture
def own(tmp_path):
    abi = tmp_path / "abi.txt"
    clash = "Clash(string indexed tx_hash, uint8 x, uint8 X, uint8)\nevent Clash(address x)"
    abi.write_text(f"event {ORDER}\nevent Note(string text, uint256[] ids)\nevent {clash}")
    return Grimoire(tmp_path / "store", config=load_config(flags={"names.abis": [str(abi)]}))


def test_a_users_event_is_decoded_in_the_child_process_too(own):
    values = (-5, b"abcd", -(2**255), [1, 2], (B, True), "é';", b"\0\1", [2**256 - 1, 0])
    ingest(own, [event(A, ORDER, *values, [(7, "x"), (8, "")], [[b"1"]], False)])
    query = "SELECT tick, tag, delta, pair, who, note, blob, ids, items, deep, ok FROM EVT_order()"
    assert own.store.sql(query, limits=Limits(seconds=60)).rows == [
        (
            *("-5", "0x61626364", str(-(2**255)), ["1", "2"], {"_0": B, "_1": True}, "é';"),
            *("0x0001", [str(2**256 - 1), "0"], [{"_0": "7", "_1": "x"}, {"_0": "8", "_1": ""}]),
            *([None], False),
        )
    ]


def test_data_that_lies_gives_null(own):
    def note(*words):
        return event(A, "Note(string, uint256[])", "", []) | {
            "data": "0x" + "".join(f"{w:064x}" for w in words)
        }

    far, not_utf8 = 2**256 - 1, 0xFF << 248
    ingest(own, [note(far, 999), note(64, 64, 2**31), note(64, 64, 1, not_utf8), note(64)])
    found = rows(own.store, "SELECT text, ids FROM evt_Note()")
    assert found == [(None, None), (None, None), (None, [str(not_utf8)])]


def test_names_that_clash_are_kept_apart(own):
    columns = own.store.sql("FROM evt_Clash()").columns
    assert columns[8:] == ("tx_hash_", "x", "X_", "_3", "x__")


def test_one_name_gives_every_layout(grimoire):
    nft = event(A, "Transfer(address indexed, address indexed, uint256 indexed)", A, B, 2)
    ingest(
        grimoire, [transfer(A, A, B, 1), nft, event(A, "Transfer(address,address,uint)", B, A, 3)]
    )
    query = 'SELECT "to", value, tokenId FROM evt_Transfer() ORDER BY ALL'
    assert rows(grimoire.store, query) == [(A, "3", None), (B, "1", None), (B, None, "2")]
