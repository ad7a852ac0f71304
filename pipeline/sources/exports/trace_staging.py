"""Holds traces in block order, and gives them up as TRACE records just ahead of their heights.

So a transaction is scored with its trace, and few traces wait in the store at any time.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sources.exports.columns import LINE_BITS
from pipeline.sources.exports.runs import Sorter, merge
from pipeline.sources.exports.tally import NO_CHAIN
from pipeline.sources.exports.window import with_column
from pipeline.sources.files.lines import Problem, as_rejects
from pipeline.sources.files.paths import chain_for
from pipeline.sources.limits import TOO_DEEP
from pipeline.sources.records.decode import decode_lines
from pipeline.sources.traces.replies import Traced
from pipeline.sources.traces.saved import Traces
from pipeline.sources.traces.tables import traces_in
from storage import Batch, Store

_HEIGHT = "block_number"
_WINDOW_BYTES = 4 << 20
_TOP = 2**62
_REPLIES = pa.schema([(_HEIGHT, pa.int64()), ("arrival", pa.int64()), ("record", pa.binary())])

# Where it came from, its chain, and its record or why it has none.
Entry = tuple[int, int | None, bytes | Problem]


class _Queue:
    """Takes rows in any order, and gives them up by height. All rows of a height come together."""

    def __init__(self) -> None:
        self._sorter: Sorter | None = None
        self._open: list[tuple[pa.Table, Iterator[pa.Table]]] = []

    def add(self, rows: pa.Table) -> None:
        self._sorter = self._sorter or Sorter(_HEIGHT)
        self._sorter.add(rows)

    def up_to(self, height: int) -> Iterator[pa.Table]:
        queued, self._open = self._open, []
        if sorter := self._sorter:
            self._sorter, merged = None, merge([sorter.drain()], _HEIGHT, _WINDOW_BYTES)
            windows = (pa.concat_tables(parts).sort_by(_HEIGHT) for (parts,) in merged)
            queued.append((next(windows, None), windows))
        for window, later in queued:
            while window is not None:
                cut = int(window[_HEIGHT].to_numpy().searchsorted(height, "right"))
                if cut:
                    yield window[:cut]
                if cut < len(window):
                    self._open.append((window[cut:], later))
                    break
                window = next(later, None)


class TraceStaging:
    """A trace that names no chain takes its file's, the input's, or else the store's only one."""

    def __init__(self, chain_id: int | None, store: Store | None) -> None:
        self.chainless: dict[str, str] = {}  # the files left out, with the cause
        self._chain_id, self._store = chain_id, store
        self._names: list[str] = []
        self._chains_seen: set[int] = set()
        self._calls, self._replies = _Queue(), _Queue()
        self._faults: list[Entry] = []
        self._unplaced = -_TOP  # a trace with no height sorts first, in the order of arrival

    def add_calls(self, name: str, rows: pa.Table) -> None:
        self._calls.add(with_column(rows, "arrival", pc.add(rows["arrival"], self._origin(name))))

    def add_replies(self, name: str, traces: Traces) -> None:
        rows, origin = [], self._origin(name)
        for line, trace in traces.found:
            record, height = _record_of(trace, line), trace.block_number
            if isinstance(record, Problem):
                self._faults.append((origin + line, None, record))
                continue
            if height is None or not 0 <= height <= _TOP:
                height = self._unplaced = self._unplaced + 1
            rows.append({_HEIGHT: height, "arrival": origin + line, "record": record})
        self._replies.add(pa.Table.from_pylist(rows, _REPLIES))

    def ahead_of(self, batch: Batch) -> Iterator[Batch]:
        """Give up the traces that may belong to a batch's transactions."""
        top = pc.max(batch.transactions[_HEIGHT]).as_py() if self._names else None
        if top is not None:
            self._chains_seen.update(batch.transactions["chain_id"].unique().to_pylist())
            yield from self.replies(top)
            yield from self._tables(top)

    def rest(self) -> Iterator[Batch]:
        yield from self.replies()
        yield from self._tables(_TOP)

    def replies(self, height: int = _TOP) -> Iterator[Batch]:
        """Give up the traces that came whole, and so wait for no further row."""
        faults, self._faults = self._faults, []
        yield from self._decoded(faults)
        for rows in self._replies.up_to(height):
            yield from self._decoded((r["arrival"], None, r["record"]) for r in rows.to_pylist())

    def _tables(self, height: int) -> Iterator[Batch]:
        for rows in self._calls.up_to(height):
            traces = traces_in(rows)
            yield from self._decoded((at, c, _record_of(t, _line(at))) for at, c, t in traces)

    def _origin(self, name: str) -> int:
        if self._names[-1:] != [name]:
            self._names.append(name)
        return (len(self._names) - 1) << LINE_BITS

    def _decoded(self, entries: Iterable[Entry]) -> Iterator[Batch]:
        def file_and_chain(entry: Entry) -> tuple[int, int]:
            return entry[0] >> LINE_BITS, entry[1] or 0

        for (file, chain_id), group in groupby(sorted(entries, key=file_and_chain), file_and_chain):
            name, own = self._names[file], list(group)
            if problems := [each for _, _, each in own if isinstance(each, Problem)]:
                yield as_rejects(name, problems)
            records = [(_line(at), each) for at, _, each in own if isinstance(each, bytes)]
            if not records:
                continue
            if chain := chain_id or chain_for(name, self._chain_id) or self._only_chain():
                lines, texts = zip(*records, strict=True)
                yield decode_lines(texts, source=name, chain_id=chain, line_numbers=lines)
            else:
                self.chainless[name] = NO_CHAIN

    def _only_chain(self) -> int | None:
        chains = self._chains_seen
        if not chains and self._store is not None and self._store.exists:
            chains = {chain for each in self._store.snapshots() for chain in each.head.chains}
        return min(chains) if len(chains) == 1 else None


def _line(arrival: int) -> int:
    return arrival & (1 << LINE_BITS) - 1


def _record_of(trace: Traced, line: int) -> bytes | Problem:
    place = "" if trace.index is None else f"transaction {trace.index} of its block"
    excerpt = str(trace.hash or place)
    if trace.fault:
        return Problem(line, trace.fault, excerpt)
    record = {
        "transactionHash": trace.hash,
        "blockNumber": trace.block_number,
        "blockHash": trace.block_hash,
        "transactionIndex": trace.index,
        "trace": trace.frame,
    }
    try:
        return msgspec.json.encode({key: each for key, each in record.items() if each is not None})
    except RecursionError:
        return Problem(line, TOO_DEEP, excerpt)
