"""What the teaching verbs return."""

import msgspec


class Label(msgspec.Struct, frozen=True, kw_only=True):
    hash: str
    chain_id: int
    label: str
    note: str | None
    mute: bool
    author: str | None
    time: int  # when it was given, Unix seconds
    quarantined: bool = False  # it contradicts its category, so `classify` does not learn from it


class LabelImport(msgspec.Struct, frozen=True, kw_only=True):
    """What became of a file of labels."""

    added: int
    unchanged: int
    missing: list[str]  # hashes that the store does not hold


class Classification(msgspec.Struct, frozen=True, kw_only=True):
    hash: str
    chain_id: int
    label: str | None  # None is unknown
    similarity: float  # cosine with the nearest category
    candidates: dict[str, float]  # the nearest categories, best first


class Watch(msgspec.Struct, frozen=True, kw_only=True):
    address: str
    chain_id: int | None  # None is every chain
    note: str | None
    time: int  # when it was set, Unix seconds
