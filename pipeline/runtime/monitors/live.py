"""The monitors of a writing process.

Rows are matched after their commit. The position moves in the commit that raises their alerts, so
after a kill the next writer matches the same rows from the store, and loses and repeats nothing.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

import numpy as np

from pipeline.core.config import GolemConfig
from pipeline.core.config.watcher import SettingsWatcher
from pipeline.core.taint import terminal_safe
from pipeline.evm.account.phrases import counted
from pipeline.runtime.engine.report import Report
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.runtime.monitors.floods import Flood
from pipeline.runtime.monitors.matcher import Matcher, hits_in
from pipeline.runtime.monitors.queries import ROWS_A_QUERY, Queried, failure_alert, run_query
from pipeline.runtime.monitors.rules import Rule, Rules
from pipeline.runtime.monitors.state import FLOOD, POSITION, QUERY, State
from storage import Batch, QueryError, ShardWriter, Store
from storage.files.faults import crash_point
from storage.types.batch import Indices
from storage.types.errors import BucketUnavailableError, QueryStoppedError
from storage.types.schema import numbers
from storage.types.values import NewRows

_log = logging.getLogger(__name__)

ROWS_AT_ONCE = 8192
# Rows that matched nothing may be matched again, so a position alone is seldom worth a commit.
_SAVE_SECONDS = 10
_QUERIES_AT_ONCE = 4
_PEER_SECONDS = 1
_OUTAGE_SECONDS = 5


class Monitors:
    """Raises `ConfigError` if a monitor is wrong. With none, it costs a writer nothing."""

    def __init__(self, config: GolemConfig, store: Store, settings: SettingsWatcher) -> None:
        self._store = store
        self._rules = Rules(config, store)
        self._pool = ThreadPoolExecutor(_QUERIES_AT_ONCE, "monitor")
        self._shards: dict[int, _ShardMonitors] = {}
        self._raised = 0  # by shards that have been detached
        settings.listen(lambda edited: partial(setattr, self, "_rules", Rules(edited, store)))

    @property
    def raised(self) -> int:
        return self._raised + sum(own.raised for own in list(self._shards.values()))

    def attach(self, engine: ShardEngine) -> None:
        """Call this after the post has the shard. It first matches what an earlier run left."""
        own = _ShardMonitors(self._store, engine.writer, lambda: self._rules, self._pool)
        self._shards[engine.shard] = own
        engine.on_commit, engine.on_idle = own.committed, own.tend
        own.tend()

    def has_backlog(self, shard: int) -> bool:
        """Tell whether an earlier run left rows of a shard unmatched, or a flood not summed up."""
        if not self._rules.all:
            return False
        state, end = State(self._store, shard), self._store.next_seq(shard)
        positions = (state.get(key, int) or 0 for key in state.keys(POSITION) + state.keys(QUERY))
        floods = (state.get(key, Flood) for key in state.keys(FLOOD))
        return any(at < end for at in positions) or any(each and each.largest for each in floods)

    def detach(self, shard: int) -> None:
        if own := self._shards.pop(shard, None):
            own.close()
            self._raised += own.raised

    def close(self, seconds: float | None = None) -> None:
        """Finish the queries within `seconds`, and sum up the floods. The next run goes on."""
        deadline = None if seconds is None else time.monotonic() + seconds
        try:
            for own in list(self._shards.values()) if seconds != 0 else ():
                own.finish(deadline)
        finally:
            for shard in list(self._shards):
                self.detach(shard)
            self._pool.shutdown(wait=False, cancel_futures=True)
            if self._raised:
                _log.warning(
                    "monitors raised %s; see `golem monitors fired`", counted(self._raised, "alert")
                )


class _ShardMonitors:
    """Queries run on the pool, each from its own position, so that a slow one holds up nothing."""

    def __init__(
        self,
        store: Store,
        writer: ShardWriter,
        rules: Callable[[], Rules],
        pool: ThreadPoolExecutor,
    ) -> None:
        self._store, self._writer, self._rules, self._pool = store, writer, rules, pool
        self._state = State(store, writer.shard)
        self._matcher: Matcher | None = None
        self._lock = threading.RLock()
        self._position = self._saved = 0
        self._saved_at = time.monotonic()
        self._peers_due = self._resting_until = 0.0
        self._clocks: dict[int, tuple[int, float]] = {}  # each chain's time, and when it was seen
        self._queries: list[Rule] = []
        self._positions: dict[str, int] = {}
        self._running: dict[str, Future[None]] = {}
        self._failing: set[str] = set()
        self._is_closed = False
        self.raised = 0

    def tend(self) -> None:
        with self._lock:
            if self._is_closed:
                return
            if self._matcher is None or self._matcher.rules is not self._rules():
                self._take_up(self._rules())
            if self._matcher and self._matcher.rules.all:
                if time.monotonic() >= self._peers_due:
                    self._count_peers(self._matcher)
                self._matcher.sum_up_floods(self._now)
                self._save()
                self._start_queries()

    def committed(self, report: Report) -> None:
        with self._lock:
            matcher = self._matcher
            if self._is_closed or not (matcher and matcher.rules.all):
                return
            crash_point("monitors.before_match")
            if report.counts.orphaned:
                matcher.forget_dead(self._live)
            stop = self._writer.next_seq
            if report.stored and self._position == stop - report.batch.transactions.num_rows:
                self._match(matcher, report.stored, stop)
            self._catch_up(matcher)
            self._save()
            self._start_queries()

    def finish(self, deadline: float | None) -> None:
        while running := self._start_queries():
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            if wait(running, left).not_done:
                break
        with self._lock:
            if self._matcher and self._matcher.rules.all:
                self._count_peers(self._matcher)
                self._matcher.sum_up_floods()
                self._save(surely=True)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True

    def _take_up(self, rules: Rules) -> None:
        """A monitor starts from the rows that the shard has not matched yet."""
        state, stored = self._state, self._state.get(POSITION, int)
        if self._matcher is None or stored is None:
            self._position = self._saved = self._writer.next_seq if stored is None else stored
        self._matcher = matcher = Matcher(rules, state)
        if rules.all or stored is not None:
            state.put(POSITION, self._position if rules.all else None)
        self._queries = [rule for rule in rules.all if rule.sql]
        self._positions, self._failing = {}, set()
        for rule in self._queries:
            known = state.get(QUERY + rule.key, int)
            self._positions[rule.name] = self._position if known is None else known
            state.put(QUERY + rule.key, self._positions[rule.name])
        if rules.all:
            matcher.forget_dead(self._live)
            self._save()
            self._catch_up(matcher)
        elif state.changes:
            self._writer.commit_state(alerts=matcher.alerts, monitors=state.changes)
            state.changes, matcher.alerts = {}, []

    def _catch_up(self, matcher: Matcher) -> None:
        while self._position < (end := self._writer.next_seq):
            stop = min(self._position + ROWS_AT_ONCE, end)
            rows = self._store.fetch_rows(self._writer.shard, np.arange(self._position, stop))
            self._match(matcher, rows, stop)

    def _match(self, matcher: Matcher, rows: Batch, stop: int) -> None:
        hits = hits_in(rows, matcher.rules)
        matcher.match(hits)
        self._position = stop
        self._save()
        if hits and self._state.peers:
            # Another shard may have counted its part of a drain at this very moment. Both look
            # again after writing, so at least one sees the whole.
            matcher.match(hits)
            self._save()
        if rows.transactions.num_rows:
            last = rows.transactions.num_rows - 1
            if (milliseconds := rows.transactions["block_time"][last].value) is not None:
                chain_id = rows.transactions["chain_id"][last].as_py()
                self._clocks[chain_id] = milliseconds // 1000, time.monotonic()

    def _count_peers(self, matcher: Matcher) -> None:
        """A shard on another host shows its part of a drain only seconds after it counted it."""
        if self._state.peers and len(seqs := matcher.untold_drains()):
            matcher.match(hits_in(self._store.fetch_rows(self._writer.shard, seqs), matcher.rules))
        self._peers_due = time.monotonic() + _PEER_SECONDS

    def _now(self, chain_id: int, last_match: int) -> int:
        """Chain time runs on by the wall clock while no block comes."""
        seen, at = self._clocks.setdefault(chain_id, (last_match, time.monotonic()))
        return max(seen, last_match) + int(time.monotonic() - at)

    def _live(self, seqs: Indices) -> Indices:
        return numbers(self._store.fetch(self._writer.shard, seqs, [])["seq"])

    def _save(self, *, surely: bool = False) -> None:
        if not (matcher := self._matcher):
            return
        matcher.save_floods()
        is_due = surely or time.monotonic() - self._saved_at > _SAVE_SECONDS
        if matcher.alerts or self._state.changes or (is_due and self._position != self._saved):
            self._state.put(POSITION, self._position)
            self._writer.commit_state(alerts=matcher.alerts, monitors=self._state.changes)
            self.raised += len(matcher.alerts)
            for alert in matcher.alerts:
                _log.info("%s", terminal_safe(f"{alert.monitor}: {alert.summary}"))
            self._state.changes, matcher.alerts = {}, []
            self._saved, self._saved_at = self._position, time.monotonic()

    def _start_queries(self) -> list[Future[None]]:
        """Start each query that has rows to see, and give those that run."""
        with self._lock:
            for name in [name for name, job in self._running.items() if job.done()]:
                self._running.pop(name).result()  # a failure of the store is the writer's too
            for rule in self._queries if time.monotonic() >= self._resting_until else ():
                first = self._positions[rule.name]
                if rule.name not in self._running and first < self._position:
                    stop = min(first + ROWS_A_QUERY, self._position)
                    new = NewRows(self._writer.shard, first, stop)
                    self._running[rule.name] = self._pool.submit(self._query, rule, new)
            return list(self._running.values())

    def _query(self, rule: Rule, new: NewRows) -> None:
        rows: Queried = []
        cause = None
        try:
            rows = run_query(rule, self._rules(), self._store, new)
        except QueryStoppedError:
            return  # Ctrl-C reaches the query's process too, and its rows are still to be seen
        except BucketUnavailableError:
            self._resting_until = time.monotonic() + _OUTAGE_SECONDS  # and then the same rows
            return
        except QueryError as error:
            cause = str(error)
        with self._lock:
            if self._is_closed or not (matcher := self._matcher) or rule not in self._queries:
                return
            if cause is None:
                self._failing.discard(rule.name)
            elif rule.name not in self._failing:
                self._failing.add(rule.name)
                _log.warning("%s", terminal_safe(f"the query of {rule.name} failed: {cause}"))
                matcher.alerts += filter(None, [failure_alert(rule, self._store, new, cause)])
            # The writer must not orphan a row between this look and its alert's commit.
            with self._writer.mutex:
                live = self._live(np.array([stored.row["seq"] for stored, _ in rows], np.int64))
                matcher.match_queried(rule, [each for each in rows if each[0].row["seq"] in live])
                self._positions[rule.name] = new.to_seq
                self._state.put(QUERY + rule.key, new.to_seq)
                self._save()
