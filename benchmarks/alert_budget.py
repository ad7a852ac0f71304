"""Alerts a day over a simulated week of 12-second blocks in which the traffic keeps changing."""

import numpy as np

from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.learning.chain_model import ChainModel, score_table
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SIMULATED_CHAIN_ID, SimulatedChain

_BLOCKS_AN_HOUR = 300
# Each day's transactions a block, and whether it is a trading frenzy.
_WEEK = ((8, False), (8, False), (24, False), (16, True), (8, False), (2, False), (8, True))


def main() -> None:
    config, chain = GolemConfig(), SimulatedChain(seed=5)
    model = ChainModel(config, SIMULATED_CHAIN_ID, 1, lambda _: None)
    print(f"budget {config.triage.alerts_per_day:g} a day\nday  transactions  alerts  planted")
    for day, (per_block, frenzy) in enumerate(_WEEK, 1):
        chain.transactions_per_block = per_block
        chain.incidents.clear()
        rows, alerted = 0, []
        for hour in range(24):
            planted = [100] if hour % 6 == 3 else []
            blocks = list(chain.blocks(_BLOCKS_AN_HOUR, incidents_at=planted, frenzy=frenzy))
            facts = Facts.of(decode_objects(blocks, source="simulated"))
            alert = np.asarray(score_table(model.score(model.price(facts), {}))["alert"])
            alerted += facts.transactions["hash"].filter(alert).to_pylist()
            rows += len(facts)
        caught = sum(incident.hash in alerted for incident in chain.incidents)
        print(f"{day:3} {rows:13,} {len(alerted):7}  {caught} of {len(chain.incidents)} alerted")
