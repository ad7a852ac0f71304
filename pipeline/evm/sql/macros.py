"""Macros that read hex. A *word* is 64 digits with no 0x."""

from collections.abc import Callable

from pipeline.evm.sql.checksum import checksum_address
from pipeline.evm.sql.text import let
from storage.sql.definitions import Definition
from storage.sql.views import uint256

_DIGITS = "nullif(regexp_extract(lower(hex), '^(?:0x)?0*([0-9a-f]{1,64})$', 1), '')"
_COMPLEMENT = "translate(word, '0123456789abcdef', 'fedcba9876543210')"
_MAGNITUDE = let("w", f"CASE WHEN word < '8' THEN word ELSE {_COMPLEMENT} END", "abi_uint(w)")

# Each name's parameters, and what makes its body.
MACROS: dict[str, tuple[str, Callable[[], str]]] = {
    "abi_uint": ("word", lambda: uint256("word", prefix="")),
    "abi_int": (
        "word",
        lambda: let("n", _MAGNITUDE, "CASE WHEN word < '8' THEN n ELSE '-1'::BIGNUM - n END"),
    ),
    # An offset or a length. No log is 4 GB long, so a larger one is null.
    "abi_size": (
        "word",
        lambda: "('0x' || nullif(regexp_extract(word, '^0{56}(.{8})$', 1), ''))::BIGINT",
    ),
    "hex_to_bignum": ("hex", lambda: let("w", f"lpad({_DIGITS}, 64, '0')", "abi_uint(w)")),
    "checksum_address": ("address", lambda: checksum_address("address")),
}


def macro(name: str) -> list[Definition]:
    parameters, body = MACROS[name]
    return [Definition(name, body(), parameters)]
