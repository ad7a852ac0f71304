"""Macros that read hex. A *word* is 64 digits with no 0x."""

from storage.sql.definitions import Definition
from storage.sql.views import uint256

_DIGITS = "regexp_extract(lower(hex), '^(?:0x)?0*([0-9a-f]{1,64})$', 1)"
_COMPLEMENT = "translate(word, '0123456789abcdef', 'fedcba9876543210')"

MACROS = (
    Definition("abi_uint", uint256("word", prefix=""), "word"),
    Definition(
        "abi_int",
        f"CASE WHEN word < '8' THEN abi_uint(word) ELSE '-1'::BIGNUM - abi_uint({_COMPLEMENT}) END",
        "word",
    ),
    Definition(
        "hex_to_bignum",
        f"list_transform([nullif({_DIGITS}, '')], lambda d: abi_uint(lpad(d, 64, '0')))[1]",
        "hex",
    ),
)
