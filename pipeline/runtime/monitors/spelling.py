"""Hex as users paste it. A mistyped address matches nothing, and its silence passes for safety."""

import re

from pipeline.evm.events import topic

_ADDRESS_DIGITS = 40


def checked_address(address: str, key: str) -> str:
    """Give it in lower case. Mixed case is a checksum (EIP-55), which must be right."""
    digits = address[2:]
    lower = digits.lower()
    pairs = zip(lower, topic(lower)[2:], strict=False)
    spelled = "".join(digit.upper() if mark >= "8" else digit for digit, mark in pairs)
    if digits not in (lower, digits.upper(), spelled):
        raise ValueError(
            f"{key}: {address} fails its checksum, so a character may be mistyped; paste it again, "
            "or write it in lower case if it is right"
        )
    return f"0x{lower}"


def checked_hex(sql: str, key: str) -> str:
    """Stored hex is in lower case, so a pasted checksum address would never be equal to it."""
    for text in re.findall(r"'(0x[0-9a-fA-F]{39,41})'", sql):
        if (digits := len(text) - 2) != _ADDRESS_DIGITS:
            raise ValueError(f"{key}: {text} has {digits} hex digits, and an address has 40")
        checked_address(text, key)
    return re.sub(r"\b0x[0-9a-fA-F]{8,}\b", lambda found: found[0].lower(), sql)
