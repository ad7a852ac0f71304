"""Drift and regimes of a chain whose blocks go to three shards in turn."""

import pytest

from pipeline import Grimoire
from pipeline.core import load_config
from pipeline.sources.simulated import SIMULATED_CHAIN_ID, SimulatedChain

CALM, ODD, FRENZY = 100, 50, 50  # blocks; 50 make a Delta


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    """First the blocks of the last shard alone are in a frenzy, and then those of the other two."""
    flags = {"store.spread": 3, "clock.theta_min_rows": 50, "clock.delta_min_rows": 500}
    grimoire = Grimoire(tmp_path_factory.mktemp("spread"), config=load_config(flags=flags))
    chain = SimulatedChain(transactions_per_block=60)
    records = list(chain.blocks(CALM))
    for height in range(CALM + 1, CALM + ODD + FRENZY + 10):
        shard = int(grimoire.store.shard_of(SIMULATED_CHAIN_ID, height)[0])
        records += chain.blocks(1, frenzy=shard == 2 if height <= CALM + ODD else shard > 0)
    grimoire.ingest_records(records)
    return grimoire


def test_drift_in_any_shard_is_the_chains(spread):
    windows = [each for each in spread.drift(history=True)[::-1] if each.protocol is None]
    assert [(each.from_block, each.to_block, each.severity) for each in windows] == [
        (51, 100, "healthy"),
        (101, 150, "critical"),
        (151, 201, "critical"),
    ]
    rows = "SELECT count(*) AS n FROM transactions WHERE block_number BETWEEN 51 AND 100"
    assert windows[0].transactions == spread.store.query(rows)["n"][0].as_py()
    assert spread.drift()[0] == windows[-1]


def test_a_regime_is_what_most_shards_see(spread):
    frenzy, calm, *earlier = spread.regime(history=True)
    assert (calm.signals["gas"], frenzy.signals["gas"]) == ("normal", "spike")
    assert {period.signals["gas"] for period in earlier} <= {"normal", None}
    assert CALM + ODD < frenzy.from_block == calm.to_block + 1 < CALM + ODD + 15
    assert spread.regime() == [frenzy]
    assert [period.from_block > CALM + ODD for period in spread.when({"gas": "spike"})] == [True]
