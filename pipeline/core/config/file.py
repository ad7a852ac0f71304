"""Reading `golem.toml` as editors save it."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

from pipeline.core.config.schema import Key, Origin
from pipeline.core.errors import ConfigError

_HINTS = (
    ("```", "remove the Markdown fence"),
    ("[“”‘’]", "use straight quotes"),
    ("\xa0", "replace the non-breaking space"),
    (r'"[^"]*\\', "write a Windows path in single quotes"),
    (r"=\s*(True|False|TRUE|FALSE)\b", "write true and false in lower case"),
    (r"=\s*\d+,\d", "write a number with a decimal point and no commas"),
    (r"=\s*[A-Za-z./~]", "text needs quotes"),
)


def read_file(path: Path) -> tuple[dict[str, Any], Origin]:
    text = _read_text(path)
    lines = text.split("\n")
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}{_hint(lines, str(error))}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None

    def place(key: Key) -> str:
        line = _line_of(lines, key)
        return f"{path}:{line}" if line else str(path)

    return tables, Origin(place, path.parent)


def _read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read the settings file {path}: {error.strerror}") from None
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    return re.sub("\r\n?", "\n", text)


def _hint(lines: list[str], message: str) -> str:
    found = re.search(r"at line (\d+)", message)
    line = lines[int(found[1]) - 1 if found else -1]
    return next((f"; {hint}" for pattern, hint in _HINTS if re.search(pattern, line)), "")


def _line_of(lines: list[str], key: Key) -> int | None:
    """Find the line that spells most of a key; tomllib keeps no positions."""
    table: Key = ()
    best, best_depth = None, 0
    for number, line in enumerate(lines, 1):
        if header := re.match(r"\s*\[+([\w\s.\"'-]+)\]+\s*(#|$)", line):
            spelled = table = _split(header[1])
        elif assignment := re.match(r"([\w\s.\"'-]+)=", line):
            spelled = table + _split(assignment[1])
        else:
            continue
        depth = min(len(spelled), len(key))
        if spelled[:depth] == key[:depth] and depth > best_depth:
            best, best_depth = number, depth
    return best


def _split(dotted: str) -> Key:
    return tuple(part.strip().strip("\"'") for part in dotted.split("."))
