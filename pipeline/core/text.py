"""Turning bytes into text, for every file that a person may have saved."""

import charset_normalizer

# Lowest first. Golem's files are mostly hex, which gives the library's language statistics too
# little to rank by: left to itself, it reads the token symbol USD₮0 in UTF-8 as Windows-1252.
_PREFERENCE = {"utf_8": 0, "cp1252": 1, "latin_1": 2}
_PREFERENCE |= dict.fromkeys(("utf_16", "utf_16_le", "utf_16_be", "utf_32"), 3)
# UTF-16 read a byte at a time scores about 4; text with odd symbols stays well below 2.
_MAX_MESS = 2.0


def encoding_of(raw: bytes) -> str:
    """Name the codec that reads `raw` and drops its byte-order mark.

    >>> [encoding_of("a,café".encode(name)) for name in ("utf-8", "utf-16", "cp1252")]
    ['utf_8', 'utf_16', 'cp1252']
    """
    matches = charset_normalizer.from_bytes(
        raw, threshold=_MAX_MESS, cp_isolation=list(_PREFERENCE), preemptive_behaviour=False
    )
    best = min(matches, key=lambda match: _PREFERENCE[match.encoding], default=None)
    return "utf_8_sig" if best is None or (best.bom and best.encoding == "utf_8") else best.encoding


def decode(raw: bytes) -> str:
    """Give a whole file's text, with line feeds for line ends and no DOS end-of-file mark."""
    text = raw.decode(encoding_of(raw), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
