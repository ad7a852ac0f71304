"""The user's list of known incidents."""

import csv
import io
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec

from pipeline.core.errors import InputError, UsageError
from pipeline.core.sheets import DELIMITERS, Row, read_text, table_in

Incidents = dict[str, list[str]]

_COLUMNS = {
    "hash": ("tx_hash", "transaction_hash", "txn_hash", "tx", "txid", "transaction"),
    "incident": ("name", "incident_name", "label", "project", "protocol", "victim", "title"),
}
_HASH = r"0[xX][0-9a-fA-F]{64}"
_LINK = re.compile(rf"https?://\S+/({_HASH})([/?#]\S*)?")
_HASH_CELL = re.compile(rf"{_HASH}|https?://[^\s,;|]+/{_HASH}([/?#][^\s,;|]*)?")

_log = logging.getLogger(__name__)


def read_incidents(path: Path) -> Incidents:
    """Read a table or JSON Lines with `hash` and `incident`, or one hash a line.

    A hash may be an explorer's link. One with no name is an incident of its own.
    A row that cannot be read is left out with a warning.
    """
    text = read_text(path, may_be_gzipped=True)
    faults: list[InputError] = []
    if re.match(r'\s*(\{|\[\s*["{])', text):  # an array gets the error that says what is expected
        rows = _json_rows(path, text, faults.append)
    else:
        headless_pairs = re.match(rf'\s*"?{_HASH}"? *[,;\t|]', text)
        required = ("hash", "incident") if headless_pairs else ("hash",)
        columns = {**_COLUMNS, "hash": (*_COLUMNS["hash"], *_only_column_of_hashes(text))}
        rows = table_in(text, path, columns, required, faults.append)
    incidents: Incidents = {}
    for row in rows:
        try:
            link = _LINK.fullmatch(row.text("hash"))
            tx_hash = link[1].lower() if link else row.hex("hash", 64)
        except InputError as fault:
            faults.append(fault)
            continue
        name = " ".join(row.cells.get("incident", "").split())
        incidents.setdefault(name or tx_hash, []).append(tx_hash)
    if not incidents:
        raise faults[0] if faults else InputError(f"{path} lists no transaction")
    for each in faults:
        _log.warning("%s; the row is left out", each)
    return checked(incidents)


def _only_column_of_hashes(text: str) -> list[str]:
    """Give the heading above the hashes, if they are all in one column."""
    for delimiter in DELIMITERS:
        try:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        found = [
            (number, place)
            for number, cells in enumerate(rows)
            for place, cell in enumerate(cells)
            if _HASH_CELL.fullmatch(cell.strip(" \t'=\""))
        ]
        if len({place for _, place in found}) == 1:
            first, place = found[0]
            above = [cells for cells in rows[:first] if "".join(cells[place : place + 1]).strip()]
            # A title has fewer cells filled than the header.
            above.sort(key=lambda cells: -sum(map(bool, cells)))
            return [cells[place] for cells in above[:1]]
    return []


def checked(incidents: Mapping[str, str | Iterable[str]]) -> Incidents:
    """Give each incident's distinct hashes in lower case."""
    cleaned = {}
    for name, given in incidents.items():
        hashes = [given] if isinstance(given, str) else list(given)
        for tx_hash in hashes:
            if not (isinstance(tx_hash, str) and re.fullmatch(_HASH, tx_hash)):
                raise UsageError(f"{tx_hash!r:.80} is no hash: expected 0x and 64 hex digits")
        cleaned[name] = list(dict.fromkeys(tx_hash.lower() for tx_hash in hashes))
    return cleaned


class _Transaction(msgspec.Struct):
    hash: str


class _Line(msgspec.Struct):
    """Also fits a loose-transaction record that carries the key `incident`."""

    hash: str | None = None
    transaction: _Transaction | None = None
    incident: str | int | None = None


def _json_rows(path: Path, text: str, on_bad_row: Callable[[InputError], None]) -> list[Row]:
    rows = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            entry = msgspec.json.decode(line, type=_Line)
        except msgspec.DecodeError as error:
            on_bad_row(InputError(f"{place}: {error}; expected one JSON object a line"))
            continue
        tx_hash = entry.hash or (entry.transaction.hash if entry.transaction else "")
        name = "" if entry.incident is None else str(entry.incident)
        rows.append(Row(place, {"hash": tx_hash, "incident": name}))
    return rows
