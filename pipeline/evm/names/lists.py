"""Readers of ABIs, token lists and protocol lists, shipped or the user's."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.sheets import Row, read_table, read_text
from pipeline.evm.names.signatures import Signature, parse_abi, parse_declaration

# A chain id of None stands for every chain.
Place = tuple[int | None, str]

_CHAIN_HEADINGS = ("chain", "network_id")
_ADDRESS_HEADINGS = ("token_address", "contract_address", "contract")


class Token(msgspec.Struct, frozen=True):
    symbol: str
    decimals: int


def read_abis(path: Path) -> list[Signature]:
    """Read one ABI, or every one in a folder, where other JSON files may lie too."""
    if not path.is_dir():
        found = _read_abi(path)
    else:
        files = sorted(p for p in path.rglob("*") if p.suffix.lower() in (".json", ".abi"))
        abis = [abi for file in files if (abi := _read_abi(file)) is not None]
        found = [signature for abi in abis for signature in abi] if abis else None
    if found is None:
        raise InputError(f'{path} holds no ABI: expected a JSON list, or one under the key "abi"')
    return found


def _read_abi(path: Path) -> list[Signature] | None:
    text = read_text(path)
    if not _is_json(text, path.suffix):
        return list(_declarations(path, text)) or None
    document = _parse_json(path, text)
    # Compilers and explorers wrap the list, and an explorer's reply quotes it.
    while not isinstance(document, list):
        if isinstance(document, dict):
            document = document.get("abi", document.get("result", document.get("output")))
        elif isinstance(document, str) and _is_json(document):
            document = _parse_json(path, document)
        else:
            return None
    try:
        return list(parse_abi(document))
    except ValueError as error:
        raise InputError(f"{path}, {error}") from None


def _declarations(path: Path, text: str) -> Iterator[Signature]:
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            try:
                yield parse_declaration(line)
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}") from None


def read_tokens(path: Path) -> dict[Place, Token]:
    """Read a token list in the JSON format of tokenlists.org, or a CSV."""
    text = read_text(path)
    if _is_json(text, path.suffix):
        rows = list(_token_rows(path, _parse_json(path, text)))
    else:
        columns = {
            "chain_id": _CHAIN_HEADINGS,
            "address": _ADDRESS_HEADINGS,
            "symbol": ("token_symbol", "ticker"),
            "decimals": ("token_decimals",),
        }
        rows = read_table(path, columns, ("address", "symbol", "decimals"))
    return {_place(r): Token(r.text("symbol"), r.whole_number("decimals", 255)) for r in rows}


def shipped_pegs(chain_id: int) -> list[tuple[str, int, str]]:
    """List a chain's shipped tokens: address, decimals, and what one is worth one of, if any."""
    lines = (Path(__file__).parent / "shipped" / "tokens.csv").read_text("utf-8").splitlines()
    rows = (row for row in csv.DictReader(lines) if int(row["chain_id"]) == chain_id)
    return [(row["address"], int(row["decimals"]), row["peg"] or "") for row in rows]


def _token_rows(path: Path, document: object) -> Iterator[Row]:
    tokens = document.get("tokens") if isinstance(document, dict) else document
    if isinstance(tokens, dict):
        tokens = list(tokens.values())
    if not isinstance(tokens, list):
        raise InputError(f'{path} holds no token list: expected a list under the key "tokens"')
    for number, token in enumerate(tokens, 1):
        place = f"{path}, token {number}"
        if not isinstance(token, dict):
            raise InputError(f"{place}: expected an object with address, symbol and decimals")
        cells = {k.lower(): str(v).strip() for k, v in token.items() if v is not None}
        # Public lists also hold the tokens of chains that are not EVM, in base 58.
        if not re.fullmatch(r"[1-9A-HJ-NP-Za-km-z]{32,44}", cells.get("address", "")):
            yield Row(place, {"chain_id": cells.get("chainid", ""), **cells})


def read_protocols(path: Path) -> dict[Place, str]:
    columns = {
        "chain_id": _CHAIN_HEADINGS,
        "address": _ADDRESS_HEADINGS,
        "protocol": ("project", "name", "label"),
    }
    rows = read_table(path, columns, ("address", "protocol"))
    return {_place(row): row.text("protocol") for row in rows}


def _place(row: Row) -> Place:
    return row.chain_id(), row.hex("address", 40)


def _is_json(text: str, suffix: str = "") -> bool:
    return suffix.lower() == ".json" or re.match(r'\s*(\{|\[|"\[)', text) is not None


def _parse_json(path: Path, text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: the JSON is nested too deeply or holds a huge number") from None
