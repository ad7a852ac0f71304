"""What `Grimoire.follow` reports."""

import msgspec


class Followed(msgspec.Struct, frozen=True, kw_only=True):
    """What a run of the follower has done so far."""

    chain_id: int | None = None
    blocks: int = 0
    transactions: int = 0
    reorgs: int = 0
    last_block: int | None = None  # the highest delivered, in this run or an earlier one
    head_block: int | None = None  # the node's
    gaps: tuple[tuple[int, int], ...] = ()  # first and last heights still set aside
