"""What the journal holds. Each entry's `kind`, and its fields in their order, are a format."""

from typing import Annotated, Any, ClassVar

import msgspec

from storage.types.values import Gap

# These two labels are verdicts on the ranking, not categories.
IMPORTANT, BORING = VERDICTS = "important", "boring"

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Features = Annotated[
    list[Annotated[int, msgspec.Meta(ge=0, lt=2**60)]], msgspec.Meta(max_length=255)
]

CASE_NOTE_LENGTH = 120
LOST = "lost"  # the kind that a repair gives a lost entry's number; nobody acts on it


class Entry(msgspec.Struct, frozen=True):
    """A bare `Entry` stands for one that cannot be read, on which nobody acts."""

    kind: ClassVar[str]


class Journalled(msgspec.Struct, frozen=True):
    """An entry in its place. Numbers start at 1; `time` is wall-clock Unix seconds."""

    number: int
    kind: str
    time: float
    entry: Entry


class LabelEntry(Entry, frozen=True):
    """It holds all that is learned from its transaction, so it outlives the row."""

    kind = "label"
    chain_id: int
    hash: str
    label: str
    note: str | None = None
    mute: bool = False
    author: str | None = None
    features: list[int] = []
    contracts: list[int] = []
    score: float = 0.0
    signals: dict[str, float] = {}
    stakes: dict[str, float] = {}
    from_address: str | None = None
    to_address: str | None = None
    outcome: list[str] = []
    rare: list[int] | None = None  # as in `Case`; None if the label makes no case

    @property
    def key(self) -> tuple[int, str, str]:
        return self.chain_id, self.hash, self.label


class Case(msgspec.Struct, frozen=True):
    """A transaction whose copycats should alert. A legacy file holds these too."""

    hash: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-f]{64}\Z")]
    note: Annotated[str, msgspec.Meta(max_length=CASE_NOTE_LENGTH)]
    features: _Features
    rare: _Features  # those that the traffic before it did not show
    signals: Annotated[dict[Name, _Share], msgspec.Meta(max_length=255)]


class UnlabelEntry(Entry, frozen=True):
    kind = "unlabel"
    chain_id: int
    hash: str
    label: str | None = None  # None is all of them


class FeedbackEntry(Entry, frozen=True):
    kind = "feedback"
    chain_id: int
    hash: str
    important: bool
    features: list[int]
    signals: dict[str, float]


class WatchEntry(Entry, frozen=True):
    kind = "watch"
    chain_id: int | None  # None is every chain
    address: str
    note: str | None = None


class UnwatchEntry(Entry, frozen=True):
    kind = "unwatch"
    chain_id: int | None
    address: str


class AddressNameEntry(Entry, frozen=True):
    kind = "address_name"
    chain_id: int | None  # None is every chain
    address: str
    name: Name | None  # None takes the name back


class CompactEntry(Entry, frozen=True):
    kind = "compact"


class PruneEntry(Entry, frozen=True):
    kind = "prune"
    keep_seconds: int


class RegimeNameEntry(Entry, frozen=True):
    """The states of a period, each with its share of the time. None of them forgets the name."""

    kind = "regime_name"
    name: Name
    states: list[tuple[dict[str, str], float]]


class OutcomeEntry(Entry, frozen=True):
    kind = "outcome"
    strategy: Name
    regime: Name
    outcome: _Share


class VerdictEntry(Entry, frozen=True):
    kind = "verdict"
    case: Name
    voter: Name
    position: Name
    confidence: _Share


class SettlementEntry(Entry, frozen=True):
    kind = "settlement"
    case: Name
    outcome: Name


class LegacyEntry(Entry, frozen=True):
    kind = "legacy"
    generations: list[Any]  # as in a legacy file, whose reader checks them


class GapEntry(Entry, frozen=True):
    """Takes a gap's cause to the other hosts of a bucket."""

    kind = "gap"
    gap: Gap


BY_KIND = {shape.kind: shape for shape in Entry.__subclasses__()}
