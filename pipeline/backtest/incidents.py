"""The user's list of known incidents."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from pipeline.core.errors import InputError, UsageError
from pipeline.names.sheets import Row, read_table, read_text

Incidents = dict[str, list[str]]

_COLUMNS = {
    "hash": ("tx_hash", "transaction_hash", "txn_hash", "tx", "txid", "transaction"),
    "incident": ("name", "incident_name", "label"),
}
_HASH = r"0[xX][0-9a-fA-F]{64}"


def read_incidents(path: Path) -> Incidents:
    """Read a table or JSON Lines with `hash` and `incident`, or one hash a line.

    A hash with no name is an incident of its own.
    """
    text = read_text(path)
    is_json = text.lstrip().startswith("{")
    rows = _json_rows(path, text) if is_json else read_table(path, _COLUMNS, ("hash",))
    incidents: Incidents = {}
    for row in rows:
        tx_hash = row.hex("hash", 64)
        incidents.setdefault(row.cells.get("incident") or tx_hash, []).append(tx_hash)
    if not incidents:
        raise InputError(f"{path} lists no transaction")
    return checked(incidents)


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


def _json_rows(path: Path, text: str) -> list[Row]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            entry = msgspec.json.decode(line, type=_Line)
        except msgspec.DecodeError as error:
            raise InputError(f"{place}: {error}; expected one JSON object a line") from None
        tx_hash = entry.hash or (entry.transaction.hash if entry.transaction else "")
        name = "" if entry.incident is None else str(entry.incident)
        rows.append(Row(place, {"hash": tx_hash, "incident": name}))
    return rows
