"""Find where the node's chain parts from the blocks that were delivered."""

from collections.abc import Callable, Sequence

from pipeline.core.errors import UnavailableError
from pipeline.sources.node.progress import MAX_REORG_DEPTH, FollowProgress

HashesAt = Callable[[Sequence[int]], dict[int, str]]


def first_orphan(progress: FollowProgress, start: int, hashes_at: HashesAt) -> int | None:
    """Walk down from `start` to a block that the node agrees with. None if it agrees at once."""
    heights = sorted((height for height in progress.hashes if height <= start), reverse=True)
    lowest, step = None, 1
    while heights:
        asked, heights, step = heights[:step], heights[step:], min(4 * step, 64)
        told = hashes_at(asked)
        for height in asked:
            if told[height] == progress.hashes[height]:
                return lowest
            lowest = height
    if lowest is None:
        return None
    # Wiping the store is no answer to a URL of the wrong network, or a restarted dev node.
    if lowest == 0 or any(first < lowest <= last + 1 for first, last in progress.done):
        raise UnavailableError(
            f"the node's chain differs from the one followed so far, down to block {lowest}: it is "
            f"another chain with the same id, or a reorg deeper than {MAX_REORG_DEPTH} blocks. "
            "Nothing was changed. Check the URL, or follow into a new --data-dir"
        )
    return lowest
