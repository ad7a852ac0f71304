"""JSON lines on standard output."""

import re
import sys
from collections.abc import Iterable

import msgspec

# JSON escapes C0 controls itself. DEL, C1 controls and bidirectional marks also steer terminals.
_UNESCAPED = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def write_json_lines(rows: Iterable[object]) -> None:
    lines = msgspec.json.Encoder().encode_lines(rows)
    if not lines.isascii() or b"\x7f" in lines:
        lines = _UNESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", lines.decode()).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()
