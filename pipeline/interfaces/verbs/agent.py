"""Verbs that route transactions to analysers, and that keep field memory."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.core.errors import InputError, UsageError
from pipeline.evm.transaction import find_each
from pipeline.interfaces.verbs.access import Access
from pipeline.runtime.routing.results import FieldChoice, FieldHead, FieldUpdate, Route

if TYPE_CHECKING:
    from pipeline.runtime.routing.analyser_record import AnalyserRecord


def route(
    access: Access, hashes: str | Iterable[str], *, run: bool = False, chain_id: int | None = None
) -> list[Route]:
    """Give each transaction's tier and analyser. With `run`, have it analysed, at its cost."""
    from pipeline.runtime.drivers.on_request import route_stored

    asked = find_each(access.store, [hashes] if isinstance(hashes, str) else hashes, chain_id)
    return route_stored(access.config, access.store, access.toolbox, asked, run=run)


def field_record(
    access: Access,
    tx_hash: str,
    analyser: str,
    *,
    reward: float,
    author: str,
    cost_usd: float = 0.0,
    chain_id: int | None = None,
) -> FieldUpdate:
    """Tell field memory how well an analyser did on a transaction, from -1 to 1."""
    row = _row(access, tx_hash, chain_id)
    status, family = _analyser_record(access).report(
        row, analyser, reward=reward, cost_usd=cost_usd, author=author
    )
    return FieldUpdate(
        hash=row["hash"], analyser=analyser, family=family, status=status.value, kept=status.kept
    )


def field_choose(
    access: Access,
    tx_hash: str,
    *,
    allowed: Collection[str] | None = None,
    chain_id: int | None = None,
) -> list[FieldChoice]:
    """Rank the analysers that have a record on transactions like this one, best first."""
    from pipeline.runtime.routing.analyser_record import embed

    row, record = _row(access, tx_hash, chain_id), _analyser_record(access)
    if not record.lmdb.exists:
        return []
    with record.field() as field:
        choice = field.choose(embed(row["features"]), allowed=allowed)
    return [
        FieldChoice(
            hash=row["hash"],
            analyser=candidate.analyser,
            score=candidate.score,
            reward=candidate.reward,
            cost_usd=candidate.cost,
            evidence=candidate.evidence,
        )
        for candidate in (choice.candidates if choice else ())
    ]


def field_heads(access: Access) -> list[FieldHead]:
    """List each analyser's record on each family of transactions."""
    record = _analyser_record(access)
    if not record.lmdb.exists:
        return []
    with record.field() as field:
        heads = field.heads()
    return [
        FieldHead(
            family=head.centroid,
            analyser=head.analyser,
            reward=head.reward,
            cost_usd=head.cost,
            evidence=head.evidence,
            support=head.support,
            quarantined=head.quarantined,
        )
        for head in heads
    ]


def field_export(access: Access, path: str | os.PathLike[str]) -> None:
    """Write field memory to a file that only the holder of its key can import."""
    record = _analyser_record(access)
    if not record.lmdb.exists:
        raise UsageError("field memory is empty: record an outcome first")
    with record.field() as field:
        sealed = field.export_snapshot()
    draft = Path(f"{os.fspath(path)}.partial")
    try:
        draft.write_bytes(sealed)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def field_import(
    access: Access, path: str | os.PathLike[str], *, allow_rollback: bool = False
) -> None:
    """Replace field memory with a snapshot. A refused file changes nothing."""
    from hdc.memory.field.snapshot import MAX_BYTES, SnapshotError

    try:
        with Path(path).open("rb") as file:
            sealed = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    access.writable_store()
    with _analyser_record(access).field() as field:
        try:
            field.import_snapshot(sealed, allow_rollback=allow_rollback)
        except SnapshotError as error:
            raise InputError(f"{path}: {error}") from error


def _analyser_record(access: Access) -> "AnalyserRecord":
    from pipeline.runtime.routing.analyser_record import AnalyserRecord

    record = AnalyserRecord(access.config.routing, access.store)
    record.grade_verdicts()
    return record


def _row(access: Access, tx_hash: str, chain_id: int | None) -> dict[str, Any]:
    return find_each(access.store, [tx_hash], chain_id)[0].row
