import pytest

from pipeline import Grimoire
from pipeline.core import load_config
from pipeline.sources.simulated import SimulatedChain


@pytest.fixture(scope="session")
def chain():
    """Forty simulated blocks, with `records` and three planted `incidents`."""
    made = SimulatedChain(seed=7, transactions_per_block=60)
    made.records = list(made.blocks(40, incidents_at=[24, 30, 36]))
    return made


@pytest.fixture
def running(tmp_path):
    """Give a Grimoire with these extension classes; `a__b=1` is the setting `a.b`."""

    def make(*extensions, store="store", **settings):
        flags = {name.replace("__", "."): value for name, value in settings.items()}
        load = [f"{extension.__module__}:{extension.__name__}" for extension in extensions]
        usual = {"extensions.load": load, "triage.alerts_per_day": 2000, "triage.min_rarity": 0}
        for limit in ("signal_timeout", "hook_timeout", "shutdown"):
            usual[f"extensions.{limit}_seconds"] = 300  # a busy machine is not a hang
        return Grimoire(tmp_path / store, config=load_config(flags=usual | flags))

    return make
