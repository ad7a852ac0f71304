import shutil

from pipeline.sources.simulated import SimulatedChain


def test_the_real_triage_puts_the_planted_incidents_on_top(demo_grimoire):
    planted = {incident.hash for incident in demo_grimoire.incidents}
    assert len(planted) == 5
    assert {row.hash for row in demo_grimoire.top(5)} == planted


def test_the_demo_says_that_it_is_simulated_and_may_be_run_again(demo_grimoire, golem, tmp_path):
    shutil.copytree(demo_grimoire.store.path, tmp_path / "store")
    result = golem("demo")
    assert "SIMULATED" in result.stderr
    assert all(incident.hash in result.stdout for incident in demo_grimoire.incidents)
    assert golem("status", "--json").rows[0]["transactions"] == demo_grimoire.status().transactions


def test_the_demo_leaves_a_store_of_real_chains_alone(golem, grimoire):
    grimoire.ingest_records(SimulatedChain(chain_id=1, transactions_per_block=5).blocks(1))
    result = golem("demo")
    assert (result.exit_code, list(grimoire.store.heads())) == (2, [1])
    assert "--data-dir" in result.stderr
