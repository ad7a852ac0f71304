"""Memories built from hypervectors. Each is useful alone; `pipeline` feeds them from a chain."""

from hdc.memory.associations import Associations
from hdc.memory.attention import RegimeAttention
from hdc.memory.concepts import ConceptAlgebra
from hdc.memory.consensus import Panel, Vote
from hdc.memory.drift import DriftSentinel, Window
from hdc.memory.families import Families
from hdc.memory.field import FieldMemory
from hdc.memory.hedge import Hedge
from hdc.memory.hippocampus import Hippocampus
from hdc.memory.legacy import Ancestors, compress
from hdc.memory.novelty import CompositionalNovelty
from hdc.memory.prototypes import Categories
from hdc.memory.regimes import RegimeClassifier, TransitionDetector
from hdc.memory.resonator import Resonator
from hdc.memory.states import StateSpace
from hdc.memory.world import Spell, WorldModel

__all__ = [
    "Ancestors",
    "Associations",
    "Categories",
    "CompositionalNovelty",
    "ConceptAlgebra",
    "DriftSentinel",
    "Families",
    "FieldMemory",
    "Hedge",
    "Hippocampus",
    "Panel",
    "RegimeAttention",
    "RegimeClassifier",
    "Resonator",
    "Spell",
    "StateSpace",
    "TransitionDetector",
    "Vote",
    "Window",
    "WorldModel",
    "compress",
]
