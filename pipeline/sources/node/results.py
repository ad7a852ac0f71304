"""What `Grimoire.follow` reports."""

import msgspec

NO_TRACER = "none"


class Followed(msgspec.Struct, frozen=True, kw_only=True):
    """What a run of the follower has done so far."""

    chain_id: int | None = None
    blocks: int = 0
    transactions: int = 0
    reorgs: int = 0
    last_block: int | None = None  # the highest delivered, in this run or an earlier one
    head_block: int | None = None  # the node's
    gaps: tuple[tuple[int, int], ...] = ()  # first and last heights still set aside
    trace_method: str | None = None  # the one that the node serves, or "none"; None if unknown
    untraced_blocks: int = 0  # whose traces were asked for, in any run, and are not all there
