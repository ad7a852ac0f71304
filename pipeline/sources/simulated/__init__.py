"""A seeded, simulated chain with planted incidents, for the demo, tests and benchmarks."""

from pipeline.sources.simulated.chain import SIMULATED_CHAIN_ID as SIMULATED_CHAIN_ID
from pipeline.sources.simulated.chain import Incident as Incident
from pipeline.sources.simulated.chain import SimulatedChain as SimulatedChain
