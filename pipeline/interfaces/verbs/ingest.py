"""Putting transactions in."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

import msgspec

from pipeline.evm.chains import Chains
from pipeline.interfaces.verbs.access import Access
from pipeline.runtime.drivers.read_ahead import read_ahead
from storage import Batch
from storage.types.batch import RecordKind

_RECORDS_A_BATCH = 50
_SHOWN_REJECTS = 5


class Reject(msgspec.Struct, frozen=True):
    source: str
    line: int | None
    cause: str


class Ingested(msgspec.Struct, frozen=True, kw_only=True):
    """The first four count transactions; `rejected` counts records."""

    new: int
    repeated: int
    superseded: int  # stored again, with more facts or in another block
    orphaned: int  # taken away by a reorg
    blocks: int
    rejected: int
    alerts: int
    seconds: float
    first_rejects: tuple[Reject, ...]  # the `rejects` view has them all
    attached: int = 0  # traces that came apart from their transactions, and have joined them
    waiting: int = 0  # traces in the store whose transactions have not come


class Progress(msgspec.Struct, frozen=True):
    transactions: int
    done_bytes: int
    total_bytes: int | None


def ingest(
    access: Access,
    *paths: str | os.PathLike[str],
    chain_id: int | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Ingested:
    """Read files, folders or "-", in any known format. Running it again changes nothing.

    `chain_id` is for data that does not name its chain.
    """
    from pipeline.sources.reading import Reading

    chains = Chains(access.config.names.chains)
    reading = Reading(paths, chain_id=chain_id, chains=chains, store=access.store)

    def show(transactions: int) -> None:
        if on_progress:
            on_progress(Progress(transactions, reading.done_bytes, reading.total_bytes))

    return _store(access, [reading.records(), reading.joined_exports()], show)


def ingest_records(
    access: Access, records: Iterable[Mapping[str, Any]], *, source: str = "records"
) -> Ingested:
    """Take records that are already parsed. `source` names them in `rejects`."""
    chains = Chains(access.config.names.chains)
    return _store(access, [_decoded(iter(records), source, chains)], lambda _: None)


def _store(access: Access, phases: list[Iterator[Batch]], show: Callable[[int], None]) -> Ingested:
    from pipeline.runtime.drivers.embedded import Engine
    from storage.write.waiting_traces import count_waiting

    started = time.perf_counter()
    rejects: list[Reject] = []
    with (
        Engine(access.writable_store(), access.config, access.toolbox) as engine,
        closing(read_ahead(map(engine.prepare, phase) for phase in phases)) as ready,
    ):
        for prepared in ready:
            if prepared is None:
                engine.apply_entries()
                continue
            batch, work = prepared
            stored: list[Batch] = []  # with the rejects that admission makes
            if engine.process(batch, stored.append, work).rejected:
                own = _first_rejects(batch)
                made = [each for part in stored for each in _first_rejects(part) if each not in own]
                rejects = [*rejects, *own, *made][:_SHOWN_REJECTS]
            show(engine.counts.new + engine.counts.repeated + engine.counts.superseded)
    return Ingested(
        **msgspec.structs.asdict(engine.counts),
        alerts=engine.alerts,
        waiting=count_waiting(access.writable_store()),
        seconds=round(time.perf_counter() - started, 3),
        first_rejects=tuple(rejects),
    )


def _decoded(records: Iterator[Mapping[str, Any]], source: str, chains: Chains) -> Iterator[Batch]:
    from pipeline.sources.limits import BATCH_TRANSACTIONS
    from pipeline.sources.records import decode_objects

    held: list[Batch] = []
    line = 1
    while part := list(islice(records, _RECORDS_A_BATCH)):
        held.append(decode_objects(part, source=source, first_line=line, chains=chains))
        line += len(part)
        if sum(batch.transactions.num_rows for batch in held) >= BATCH_TRANSACTIONS:
            yield Batch.concat(held)
            held = []
    if held:
        yield Batch.concat(held)


def _first_rejects(batch: Batch) -> list[Reject]:
    rejected = batch.records.filter(batch.records["kind"].to_numpy() == RecordKind.REJECT)
    places = rejected.select(Reject.__struct_fields__)[:_SHOWN_REJECTS]
    return [Reject(**place) for place in places.to_pylist()]
