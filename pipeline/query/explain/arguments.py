"""Decoded values as text."""

from pipeline.evm.calls import CUT


def text_of(value: object) -> str:
    """Write a value in full.

    >>> text_of((True, b"\\1", 7, CUT))
    '[true, 0x01, 7, (cut)]'
    """
    if value is CUT:
        return "(cut)"
    if isinstance(value, tuple):
        return f"[{', '.join(map(text_of, value))}]"
    if isinstance(value, bytes):
        return "0x" + value.hex()
    return str(value).lower() if isinstance(value, bool) else str(value)
