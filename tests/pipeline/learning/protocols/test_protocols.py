from itertools import pairwise

import numpy as np
import pytest
import zstandard

from benchmarks.families import outcomes
from pipeline.core.config import GolemConfig
from pipeline.core.config.names import NamesConfig
from pipeline.core.errors import StoreError
from pipeline.evm.facts import Facts
from pipeline.evm.facts.keys import address_key
from pipeline.learning.chain_model import ChainModel
from pipeline.learning.learner import Tick
from pipeline.learning.protocols.protocols import Protocols, name_key
from tests.pipeline.learning.triage.cases import (
    ALICE,
    BOB,
    USDC,
    WETH,
    address,
    batch_of,
    call,
    transfer,
)
from tests.support import read_records

TICK_ROWS = 2000


def facts_of(*records):
    return Facts.of(batch_of(records))


def with_kinds(facts):
    return ChainModel(GolemConfig(), 1, 1, print).price(facts)


def payment(token):
    return call(transfer(token, ALICE, BOB, 5), to=token, gas=52_000, data="0xa9059cbb" + "00" * 64)


@pytest.fixture(scope="module")
def mainnet(real_data):
    return with_kinds(facts_of(*read_records(real_data / "blocks/mainnet.jsonl.gz")))


def run(facts, cuts=(), restarts=()):
    protocols, names, keys = Protocols(GolemConfig(), 1), [], []
    edges = sorted({*range(0, len(facts), TICK_ROWS), *cuts, *restarts, len(facts)})
    for start, stop in pairwise(edges):
        if start in restarts:
            state, protocols = protocols.snapshot(), Protocols(GolemConfig(), 1)
            protocols.restore(state)
        if start % TICK_ROWS == 0:
            protocols.tick(Tick(0, 0, delta=True))
        assigned = protocols.assign(facts.slice(start, stop))
        names += assigned.names.to_pylist()
        keys += assigned.keys.tolist()
    return protocols, names, keys


def test_the_users_name_beats_the_shipped_one_which_beats_the_callee():
    mapping = {"Circle": (USDC, f"1:{BOB}"), "Elsewhere": (f"10:{WETH}",)}
    protocols = Protocols(GolemConfig(names=NamesConfig(protocols=mapping)), 1)
    assigned = protocols.assign(facts_of(*(call(to=to) for to in (USDC, BOB, WETH, ALICE, None))))
    assert assigned.names.to_pylist() == ["Circle", "Circle", "WETH", ALICE, None]
    assert assigned.keys[:4].tolist() == [
        *map(name_key, ("Circle", "Circle", "WETH")),
        address_key(ALICE),
    ]


def test_an_unknown_token_joins_the_tokens_and_shares_their_baselines(mainnet):
    protocols, _, _ = run(mainnet)
    first, second = address("new token"), address("another new token")
    odd = call(to=address("odd"), gas=9_000_000, data="0x0badf00d", value=10**21)
    plain = call(to=BOB, data="0x", gas=21_000, value=10**18)
    assigned = protocols.assign(
        with_kinds(facts_of(payment(first), payment(second), call(to=first), odd, plain))
    )
    assert assigned.names.to_pylist() == ["tokens"] * 3 + [address("odd"), BOB]
    assert assigned.keys[:3].tolist() == [name_key("like USDT")] * 3


def test_cuts_and_restarts_change_nothing(mainnet):
    rng = np.random.default_rng(0)
    cuts, restarts = (rng.integers(1, len(mainnet), count).tolist() for count in (300, 12))
    whole, names, keys = run(mainnet)
    broken, *answers = run(mainnet, cuts, [*restarts, 5 * TICK_ROWS])
    assert answers == [names, keys]
    assert broken.snapshot() == whole.snapshot()
    assert names.count("tokens") > 1000
    assert len(zstandard.compress(b"".join(whole.snapshot().values()))) < 500_000


def test_a_checkpoint_from_a_later_version_is_refused():
    with pytest.raises(StoreError, match="upgrade Golem"):
        Protocols(GolemConfig(), 1).restore({"summary": b"\x81\xa7version\x02"})


def test_families_lists_tokens_apart_from_exchanges(real_grimoire, golem):
    rows = golem("families", "--chain", 1, "--json", data_dir=real_grimoire.store.path).rows
    (tokens,) = (row for row in rows if "USDT" in row["members"])
    (exchanges,) = (row for row in rows if "1inch" in row["members"])
    assert (tokens["name"], exchanges["name"]) == ("tokens", "routers")
    assert "LINK" in tokens["members"]
    assert tokens["provisional"] > 100
    assert all(row["members"] or row["transactions"] for row in rows)
    assert {row["nearest"] for row in rows} <= {None, *(row["name"] for row in rows)}
    query = "SELECT count(*) AS n FROM transactions WHERE protocol = ? AND chain_id = 1"
    assert real_grimoire.sql(query, [tokens["name"]]) == [{"n": tokens["transactions"]}]
    assert tokens["name"] in golem("families", data_dir=real_grimoire.store.path).stdout


def test_the_shipped_contracts_get_the_right_sort_without_their_names(mainnet):
    given = [(right, got) for right, got in outcomes(mainnet).values() if got]
    assert {got for _, got in given} >= {"tokens", "routers", "lenders", "bridges"}
    assert np.mean([right == got for right, got in given]) >= 0.9


def test_a_sandwich_bot_is_a_bot(mainnet):
    _, names, _ = run(mainnet)
    callees = mainnet.transactions["to_address"].to_pylist()
    bot = "0x6b75d8af000000e20b7a7ddf000ba900b4009a80"
    assert {name for name, to in zip(names, callees, strict=True) if to == bot} == {bot, "bots"}


def test_a_contract_that_does_other_things_too_loses_its_family():
    both = address("both")
    other = call(transfer(USDC, ALICE, BOB, 5), to=both, data="0x0badf00d")
    assigned = Protocols(GolemConfig(), 1).assign(with_kinds(facts_of(payment(both), other)))
    assert assigned.names.to_pylist() == ["tokens", both]


def test_an_empty_store_has_no_families(golem):
    result = golem("families", "--json")
    assert (result.exit_code, result.rows) == (0, [])
