"""One file a signal. To add one: list it here, and give it a weight and a wording."""

from pipeline.learning.triage.signals.admin import Admin
from pipeline.learning.triage.signals.base import Signal
from pipeline.learning.triage.signals.burst import Burst
from pipeline.learning.triage.signals.cycles import Cycles
from pipeline.learning.triage.signals.drain import Drain
from pipeline.learning.triage.signals.episode import Episode
from pipeline.learning.triage.signals.foreign_code import ForeignCode
from pipeline.learning.triage.signals.fresh import Fresh
from pipeline.learning.triage.signals.gain import Gain
from pipeline.learning.triage.signals.heuristic import Heuristic
from pipeline.learning.triage.signals.loan import Loan
from pipeline.learning.triage.signals.mint import Mint
from pipeline.learning.triage.signals.newcomer import Newcomer
from pipeline.learning.triage.signals.novelty import Novelty
from pipeline.learning.triage.signals.outflow import Outflow
from pipeline.learning.triage.signals.own_contract import OwnContract
from pipeline.learning.triage.signals.prediction import Prediction
from pipeline.learning.triage.signals.reentry import Reentry
from pipeline.learning.triage.signals.reserves import Reserves
from pipeline.learning.triage.signals.size import Size
from pipeline.learning.triage.signals.sold import Sold
from pipeline.learning.triage.signals.surprise import Surprise
from pipeline.learning.triage.signals.takeover import Takeover
from pipeline.learning.triage.signals.unexplained import Unexplained
from pipeline.learning.triage.signals.watch import Watch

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
    ForeignCode,
    Outflow,
    Reentry,
    Sold,
    Takeover,
    Unexplained,
    Watch,
)
