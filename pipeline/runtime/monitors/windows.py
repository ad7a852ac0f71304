"""What has left a monitor's addresses lately, a transaction at a time, in chain time."""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

import msgspec

from pipeline.runtime.monitors.state import State

# A drain that was told of is told of again within its window only once it has grown so many times.
_GROWTH = 10
# Entries outlive their window by this, for a shard that lags and for traces that come late.
_SPARE_SECONDS = 3600


class Outflow(msgspec.Struct, array_like=True):
    time: int
    block_number: int
    tx_index: int
    hash: str
    seq: int
    amount: str  # a whole number of any size; negative if more came in
    told: str | None = None  # the window's sum, if a message on a drain gave it

    @property
    def order(self) -> tuple[int, int, int]:
        return self.time, self.block_number, self.tx_index


class Sum(NamedTuple):
    net: int
    is_news: bool  # small steps have added up to the limit, and nobody has been told
    ends_later: bool  # the fullest window ends at a later transaction, which was stored earlier


class Window:
    """One monitor's outflows in one unit on one chain, from every shard. It writes only its own."""

    def __init__(self, state: State, key: bytes, seconds: int) -> None:
        self._state, self._key, self._seconds = state, key, seconds
        self._own = {each.hash: each for each in state.get(key, list[Outflow]) or ()}
        others = (each for peer in state.of_peers(key, list[Outflow]) for each in peer)
        self._known = {each.hash: each for each in others} | self._own
        self._entries = sorted(self._known.values(), key=lambda each: each.order)
        self._times = [each.time for each in self._entries]
        self._amounts = [int(each.amount) for each in self._entries]
        self._told = [each for each in self._entries if each.told]
        self._latest: int | None = None

    def add(self, new: Outflow, limit: int) -> Sum:
        """Count a transaction, in place of any earlier count of it."""
        if old := self._known.get(new.hash):
            at = self._entries.index(old, bisect_left(self._times, old.time))
            del self._entries[at], self._times[at], self._amounts[at]
            new.told = old.told
        elif new.amount == "0":
            return Sum(0, False, False)
        at = bisect_right(self._entries, new.order, key=lambda each: each.order)
        amount = int(new.amount)
        self._entries.insert(at, new)
        self._times.insert(at, new.time)
        self._amounts.insert(at, amount)
        self._own[new.hash] = self._known[new.hash] = new
        self._latest = new.time
        if amount <= 0:
            return Sum(0, False, False)
        total = self._sum(at, limit)
        if total.is_news:
            new.told = str(total.net)
            self._told.append(new)
        return total

    def untold(self, limit: int) -> Outflow | None:
        """Give the step at which the shards' sum became news, if it is this shard's to tell."""
        times, sums = self._times, list(accumulate(self._amounts, initial=0))
        # Before this, some shard may have dropped its part of a window, or what it told.
        whole_from = bisect_right(times, times[-1] - _SPARE_SECONDS) if times else 0
        for at in range(whole_from, len(times)):
            net = sums[at + 1] - sums[bisect_right(times, times[at] - self._seconds)]
            is_step = 0 < self._amounts[at] < limit <= net
            if is_step and net >= self._next_news(times[at]) and self._sum(at, limit).is_news:
                return self._own.get(self._entries[at].hash)
        return None

    def _sum(self, at: int, limit: int) -> Sum:
        first, stop, net = self._fullest(at)
        is_news = (
            self._amounts[at] < limit <= net
            and net >= self._next_news(self._times[at])
            # A large outflow has had its own message, and must not make the next payment a drain.
            and sum(each for each in self._amounts[first:stop] if 0 < each < limit) >= limit
        )
        return Sum(net, is_news, self._times[stop - 1] > self._times[at])

    def _next_news(self, time: int) -> int:
        near = (each for each in self._told if abs(each.time - time) < self._seconds)
        return _GROWTH * max((int(each.told or 0) for each in near), default=0)

    def save(self) -> None:
        if self._latest is not None:
            oldest = self._latest - self._seconds - _SPARE_SECONDS
            self._state.put(self._key, [each for each in self._own.values() if each.time > oldest])

    def _fullest(self, at: int) -> tuple[int, int, int]:
        """Of the windows that hold this entry, give the bounds and the sum of the fullest."""
        times, seconds = self._times, self._seconds
        first = bisect_right(times, times[at] - seconds)
        stop = bisect_left(times, times[at] + seconds)
        if stop == at + 1:
            return first, stop, sum(self._amounts[first:stop])
        sums = list(accumulate(self._amounts[first:stop], initial=0))
        spans = ((bisect_right(times, times[end] - seconds), end + 1) for end in range(at, stop))
        every = ((start, end, sums[end - first] - sums[start - first]) for start, end in spans)
        return max(every, key=lambda span: span[2])
