"""Keeps one monitor from burying its readers: a flood is held back, and then summed up."""

import msgspec

from pipeline.evm.account.phrases import counted
from pipeline.runtime.monitors.findings import Finding, is_worse
from storage import Alert

PERIOD_SECONDS = 600
FREE_MESSAGES = 5  # in a period
PAUSE_SECONDS = 30  # with no match, after which a flood is summed up before its period ends
_MOST_REMEMBERED = 1000


class Flood(msgspec.Struct):
    """One monitor's current period on one chain, in chain time."""

    start: int
    sent: int = 0
    worst: dict[str, float] = {}  # the largest size that was told, by sort
    last: int = 0  # the time of the latest match that was held back
    held: dict[str, int] = {}  # the `seq` of those that wait for the summary, by hash
    unlisted: int = 0  # held back too, beyond the bound on `held`
    summed: list[str] = []  # the hashes that the last summary stood for
    is_summed: bool = False  # the period has had a summary
    largest: Alert | None = None
    rank: tuple[float, ...] = ()  # of `largest`

    def has_counted(self, tx_hash: str) -> bool:
        return tx_hash in self.held or tx_hash in self.summed

    def lets_through(self, findings: list[Finding], tx_hash: str) -> bool:
        is_free = self.sent < FREE_MESSAGES and not self.has_counted(tx_hash)
        if not (is_free or any(f.is_urgent or is_worse(f, self.worst) for f in findings)):
            return False
        self.sent += 1
        for finding in findings:
            self.worst[finding.sort] = max(finding.size, self.worst.get(finding.sort, 0))
        return True

    def hold(self, alert: Alert, findings: list[Finding], seq: int, now: int) -> None:
        tx_hash = alert.hash or ""
        if tx_hash in self.summed:
            return
        if tx_hash in self.held or len(self.held) < _MOST_REMEMBERED:
            self.held[tx_hash] = seq
        else:
            self.unlisted += 1
        self.last = max(self.last, now)
        # What matched counts before whatever else its transaction moved.
        lost = max(each.usd or 0 for each in findings)
        rank = lost, max(each.number for each in findings), alert.usd or 0
        if self.largest is None or rank > self.rank:
            self.largest, self.rank = alert, rank

    def advance(self, now: int) -> Alert | None:
        """Move on to a time, and give the summary if it has come due."""
        is_over = abs(now - self.start) >= PERIOD_SECONDS
        has_paused = not self.is_summed and now - self.last >= PAUSE_SECONDS
        summary = self.sum_up() if is_over or has_paused else None
        if is_over:
            # A flood that goes on gets no fresh allowance, so it costs one message a period.
            goes_on = self.is_summed and 0 <= now - self.last < PAUSE_SECONDS
            self.sent, self.worst = (self.sent, self.worst) if goes_on else (0, {})
            self.start, self.is_summed = now, False
        return summary

    def sum_up(self) -> Alert | None:
        one, count = self.largest, len(self.held) + self.unlisted
        if count:
            self.summed, self.is_summed = list(self.held), True
        self.held, self.unlisted, self.largest = {}, 0, None
        if one is None or not count:
            return None
        text = f"{one.monitor} matched {counted(count, 'more transaction')}, held back as a flood."
        if one.hash is None:  # a reorg took the example away
            return msgspec.structs.replace(one, summary=text, reasons=(text,), kind="flood", id="")
        text += f" {'The largest' if any(self.rank) and count > 1 else 'For one'}: {one.summary}"
        return msgspec.structs.replace(one, summary=text, reasons=(text,), id=f"{one.id}:flood")

    def forget(self, dead: set[int]) -> None:
        """Leave out the rows that a reorg took."""
        gone = {tx_hash for tx_hash, seq in self.held.items() if seq in dead}
        self.held = {tx_hash: seq for tx_hash, seq in self.held.items() if tx_hash not in gone}
        if self.largest and self.largest.hash in gone:
            self.rank = ()
            self.largest = msgspec.structs.replace(
                self.largest, hash=None, block_hash=None, addresses=(), usd=None, tx_kind=None
            )
