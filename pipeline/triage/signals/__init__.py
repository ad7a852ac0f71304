"""One file a signal. To add one: list it here, and give it a weight and a wording."""

from pipeline.triage.signals.admin import Admin
from pipeline.triage.signals.base import Signal
from pipeline.triage.signals.burst import Burst
from pipeline.triage.signals.cycles import Cycles
from pipeline.triage.signals.drain import Drain
from pipeline.triage.signals.episode import Episode
from pipeline.triage.signals.fresh import Fresh
from pipeline.triage.signals.gain import Gain
from pipeline.triage.signals.heuristic import Heuristic
from pipeline.triage.signals.loan import Loan
from pipeline.triage.signals.mint import Mint
from pipeline.triage.signals.newcomer import Newcomer
from pipeline.triage.signals.novelty import Novelty
from pipeline.triage.signals.own_contract import OwnContract
from pipeline.triage.signals.prediction import Prediction
from pipeline.triage.signals.reserves import Reserves
from pipeline.triage.signals.size import Size
from pipeline.triage.signals.surprise import Surprise
from pipeline.triage.signals.watch import Watch

SIGNALS: tuple[type[Signal], ...] = (
    Heuristic,
    Surprise,
    Prediction,
    Novelty,
    Episode,
    Size,
    Gain,
    Drain,
    Reserves,
    Mint,
    Loan,
    Cycles,
    Newcomer,
    Fresh,
    OwnContract,
    Admin,
    Burst,
    Watch,
)
