"""The user's list of known incidents."""

import gzip
import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from pipeline.core.errors import InputError, UsageError
from pipeline.core.sheets import Row, read_table, read_text

Incidents = dict[str, list[str]]

_COLUMNS = {
    "hash": ("tx_hash", "transaction_hash", "txn_hash", "tx", "txid", "transaction"),
    "incident": ("name", "incident_name", "label"),
}
_HASH = r"0[xX][0-9a-fA-F]{64}"


def read_incidents(path: Path) -> Incidents:
    """Read a table or JSON Lines with `hash` and `incident`, or one hash a line.

    A hash may be an explorer's link. One with no name is an incident of its own.
    """
    text = _gzipped_json(path) or read_text(path)
    if re.match(r'\s*(\{|\[\s*["{])', text):  # an array gets the error that says what is expected
        rows = _json_rows(path, text)
    else:
        headless_pairs = re.match(rf'\s*"?{_HASH}"? *[,;\t|]', text)
        rows = read_table(path, _COLUMNS, ("hash", "incident") if headless_pairs else ("hash",))
    incidents: Incidents = {}
    for row in rows:
        link = re.fullmatch(rf"https?://\S+/({_HASH})([/?#]\S*)?", row.text("hash"))
        tx_hash = link[1].lower() if link else row.hex("hash", 64)
        name = " ".join(row.cells.get("incident", "").split())
        incidents.setdefault(name or tx_hash, []).append(tx_hash)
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


def _gzipped_json(path: Path) -> str | None:
    """Anything else, a missing file included, is left for `read_text` to read or to name."""
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            text = file.read()
    except (EOFError, zlib.error, UnicodeDecodeError) as error:
        raise InputError(f"cannot unpack {path}: {error}") from None
    except OSError:
        return None
    return text if text.lstrip().startswith("{") else None


def _json_rows(path: Path, text: str) -> list[Row]:
    rows = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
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
