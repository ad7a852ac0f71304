"""What a look-alike search returns."""

import msgspec

CLOSE = 0.3
"""From this similarity on, a match is worth calling a look-alike."""
CLOSE_BEHAVIOUR = 0.8
"""So is one that does nearly the same on other contracts."""
USUAL_RANK = 50
"""The match at this rank shows what a query has in common with strangers."""
STANDS_OUT, FAINT = 2.0, 0.15
"""A match that many times as similar is close too, unless it is below `FAINT`."""


class Lookalike(msgspec.Struct, frozen=True, kw_only=True):
    """A stored transaction that resembles the one asked about."""

    query: str
    hash: str
    similarity: float  # 1 for the same behaviour on the same contracts, 0 for nothing in common
    behaviour_similarity: float  # the same with addresses left out
    close: bool
    shared: list[str]  # what the two have in common, in words, the most telling first
    chain_id: int
    block_number: int
    from_address: str
    to_address: str | None
    protocol: str | None
    score: float
