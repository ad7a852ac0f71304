"""Turning bytes into text, for every file that a person may have saved."""

import chardet

# Golem's files are mostly hex, which says too little to tell one code page from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def encoding_of(raw: bytes) -> str:
    """Name the codec that reads `raw` and drops its byte-order mark.

    >>> [encoding_of("a,café".encode(name)).lower() for name in ("utf-8", "utf-16", "cp1252")]
    ['utf-8', 'utf-16', 'windows-1252']
    """
    found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
    return found["encoding"] or "utf-8"


def decode(raw: bytes) -> str:
    """Give a whole file's text, with line feeds for line ends and no DOS end-of-file mark."""
    text = raw.decode(encoding_of(raw), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
