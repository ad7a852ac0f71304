"""Distinct fingerprints for the index benchmarks: real ones, and as many more as are wanted."""

import gzip
import random

import numpy as np

import hdc
from pipeline.evm.facts import Facts
from pipeline.evm.facts.features import KIND_SHIFT, FeatureType, feature
from pipeline.sources.records import decode_lines, decode_objects
from pipeline.sources.simulated import SimulatedChain
from tests.support import REAL_DATA

Behaviour = frozenset[int]

_SIZES = (FeatureType.GAS, FeatureType.VALUE, FeatureType.LOGS)


def observed() -> tuple[list[Behaviour], str]:
    """The distinct behaviours of the real blocks, or else of the simulated chain, and which."""
    blocks = REAL_DATA / "blocks/mainnet.jsonl.gz"
    if blocks.is_file():
        with gzip.open(blocks) as lines:
            batch, origin = decode_lines(list(lines), source=blocks.name), "the real blocks"
    else:
        records = list(SimulatedChain().blocks(200))
        batch, origin = decode_objects(records, source="simulated"), "the simulated chain"
    rows = Facts.of(batch).fingerprints()["features"].to_pylist()
    return list(dict.fromkeys(map(frozenset, rows))), origin


def grown(seeds: list[Behaviour], count: int) -> list[Behaviour]:
    """Extend `seeds` to `count` distinct behaviours, each new one a variation of an earlier one."""
    chance = random.Random(0)
    behaviours, known = seeds[:count], set(seeds)
    while len(behaviours) < count:
        child = set(chance.choice(behaviours))
        for _ in range(chance.randint(1, 3)):
            _vary(child, chance.choice(seeds), chance)
        if (behaviour := frozenset(child)) not in known:
            known.add(behaviour)
            behaviours.append(behaviour)
    return behaviours


def _vary(features: set[int], donor: Behaviour, chance: random.Random) -> None:
    """Shift a size, replace a selector or event by an unseen one, drop one, or borrow some."""
    chosen = chance.choice(sorted(features))
    kind, roll = FeatureType(chosen >> KIND_SHIFT), chance.random()
    if kind in _SIZES:
        features.remove(chosen)
        features.add(max(chosen + chance.choice((-2, -1, 1, 2)), feature(kind)))
    elif kind == FeatureType.SELECTOR or roll < 0.2:
        features.remove(chosen)
        features.add(feature(kind, chance.getrandbits(32)))
    elif roll < 0.6:
        features.remove(chosen)
    elif logged := sorted(item for item in donor if item >> KIND_SHIFT >= FeatureType.MOVE):
        features.update(chance.choices(logged, k=2))


def encoded(behaviours: list[Behaviour]) -> hdc.Vector:
    features = np.fromiter((item for one in behaviours for item in one), np.uint64)
    return hdc.encode(features, np.cumsum([0, *map(len, behaviours)]))
