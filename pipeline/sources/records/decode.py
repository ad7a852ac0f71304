"""Decode records into a batch. One that is malformed becomes a reject in its place.

A malformed trace or a stray receipt becomes a reject after its record, which is kept without it.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from pipeline.evm.chains import Chains
from pipeline.sources.files.json_text import is_too_deep
from pipeline.sources.files.lines import Problem, as_rejects, excerpt_of, storable
from pipeline.sources.limits import TOO_DEEP
from pipeline.sources.records.pairing import REJECTED, Paired, paired
from pipeline.sources.records.regular import Line, spelled_if_regular
from pipeline.sources.records.shapes import MalformedError, Record
from pipeline.sources.records.spelled import spelled_of
from pipeline.sources.records.tables import tabulate
from storage.types.batch import Batch

_log = logging.getLogger(__name__)
_EXCERPT_BYTES = 200
_CAUSE_CHARACTERS = 400
_decode_json = msgspec.json.Decoder(Record).decode


def decode_lines(
    lines: Iterable[Line],
    *,
    source: str,
    first_line: int = 1,
    chain_id: int | None = None,
    line_numbers: Iterable[int] | None = None,
    chains: Chains | None = None,
) -> Batch:
    """Decode JSON Lines. Blank lines are counted and skipped.

    `chain_id` stands in where a record has none; `line_numbers` replaces the counting.
    `chains` gives the unit of a time whose size does not tell it.
    """
    places = (
        enumerate(lines, first_line)
        if line_numbers is None
        else zip(line_numbers, lines, strict=True)
    )
    numbered = [(n, line) for n, line in places if not is_blank(line)]
    if spelled := spelled_if_regular([line for _, line in numbered]):
        batch, causes, refused = tabulate(spelled, _origins(source, numbered, {}), chain_id, chains)
        if not causes and not refused:
            return batch
    return _decode(
        numbered, _parse_line, lambda line: excerpt_of(line).strip(), source, chain_id, chains
    )


def is_blank(line: Line) -> bool:
    # The first test spares copying a whole record.
    return line[:1] != b"{" and not bytes(line).strip()


def decode_objects(
    records: Iterable[Mapping[str, Any]],
    *,
    source: str,
    first_line: int = 1,
    chain_id: int | None = None,
    chains: Chains | None = None,
) -> Batch:
    """Decode records that are already parsed."""
    numbered = list(enumerate(records, first_line))
    return _decode(
        numbered, lambda item: msgspec.convert(item, Record), _shown, source, chain_id, chains
    )


def _shown(record: object) -> str:
    try:
        return repr(record)
    except (RecursionError, ValueError):  # too deep, or a number too long to print
        return ""


def _decode(
    numbered: Sequence[tuple[int, Any]],
    parse: Callable[[Any], Record],
    excerpt: Callable[[Any], str],
    source: str,
    chain_id: int | None,
    chains: Chains | None,
) -> Batch:
    pairs: list[Paired] = []
    rejects: dict[int, tuple[str, str]] = {}
    for position, (_, item) in enumerate(numbered):
        try:
            pairs.append(paired(parse(item)))
        except (msgspec.DecodeError, MalformedError, RecursionError, UnicodeError) as error:
            pairs.append(REJECTED)
            rejects[position] = cause_of(error), excerpt(item)
    while True:
        origins = _origins(source, numbered, rejects)
        batch, causes, refused = tabulate(spelled_of(pairs), origins, chain_id, chains)
        if not causes:
            break
        for position, cause in causes.items():
            pairs[position] = REJECTED
            rejects[position] = cause, excerpt(numbered[position][1])
    refused += [(at, cause) for at, pair in enumerate(pairs) for cause in pair.refused]
    for (line, _), pair in zip(numbered, pairs, strict=True):
        if pair.unreceipted:
            _log.warning(
                "%s, line %d: no receipt for %d of the block's transactions, such as %r; "
                "their logs are unknown",
                *(source, line, len(pair.unreceipted), pair.unreceipted[0]),
            )
    if not refused:
        return batch
    owners = [at for at, _ in refused]
    excerpts = {at: excerpt(numbered[at][1]) for at in set(owners)}
    problems = [
        Problem(numbered[at][0], why[:_CAUSE_CHARACTERS], excerpts[at]) for at, why in refused
    ]
    order = np.argsort([*range(len(pairs)), *owners], kind="stable")
    return Batch.concat([batch, as_rejects(source, problems)]).take(order)


def _origins(
    source: str, numbered: Sequence[tuple[int, Any]], rejects: Mapping[int, tuple[str, str]]
) -> dict[str, pa.Array]:
    """Give the columns that say where each record came from, and why it was rejected."""
    causes: list[str | None] = [None] * len(numbered)
    excerpts = causes.copy()
    for position, (cause, excerpt) in rejects.items():
        causes[position] = storable(cause[:_CAUSE_CHARACTERS])
        excerpts[position] = storable(excerpt[:_EXCERPT_BYTES])
    return {
        "source": pa.repeat(storable(source), len(numbered)),
        "line": pa.array([line for line, _ in numbered], pa.int64()),
        "cause": pa.array(causes, pa.string()),
        "excerpt": pa.array(excerpts, pa.string()),
    }


def _parse_line(line: Line) -> Record:
    if is_too_deep(bytes(line)):
        raise MalformedError(TOO_DEEP)
    return _decode_json(line)


def cause_of(error: Exception) -> str:
    text = str(error)
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, UnicodeError):
        return "the line is not UTF-8 text"
    if "truncated" in text and isinstance(error, msgspec.DecodeError):
        return "the line is cut off: its JSON does not end"
    if "got `str` - at `$.block.transactions[" in text and "`object`" in text:
        return "the block lists only hashes; fetch it with eth_getBlockByNumber(n, true)"
    return text
