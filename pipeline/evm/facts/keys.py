"""64-bit stand-ins for addresses and events, so that kernels never touch text."""

from enum import IntEnum

NO_ADDRESS = 0
ZERO_ADDRESS = 1
COIN = 0xC0135EED9B1D4A75  # stands for a coin that has no wrapped token; no address has this key

# No amount of anything is valued above this.
MOST_USD = 1e11

KEY_MULTIPLIER = 0x9E3779B97F4A7C15
_WORD = 2**64 - 1

# A transfer's place is its log's position, or one of these. Stored details hold them.
VALUE_PLACE = -1
MINT_PLACE = -2
FIRST_CALL_PLACE = -3  # less the call's index


class MoveKind(IntEnum):
    TOKEN = 0  # ERC-20
    NFT = 1  # ERC-721 and ERC-1155
    WRAP = 2  # a deposit into wrapped ether: from the zero address
    UNWRAP = 3  # a withdrawal: to the zero address
    # The rest are of the native coin, and are never in a fingerprint.
    COIN = 4
    BACKING = 5  # into or out of the wrapping contract
    INFERRED = 6  # the same, known only from the wrap or unwrap


def address_key(address: str | None) -> int:
    """Hash an address, or a topic that holds one in its last 20 bytes.

    >>> address_key("0x" + "00" * 20), address_key(None)
    (1, 0)
    >>> address_key("0x" + "AB" * 20) == address_key("0x" + "00" * 12 + "ab" * 20)
    True
    """
    if not address:
        return NO_ADDRESS
    digits = address[-40:].lower().encode()
    if not digits.strip(b"0"):
        return ZERO_ADDRESS
    key = 0
    for start in range(0, 40, 8):
        key = (key ^ int.from_bytes(digits[start : start + 8], "little")) * KEY_MULTIPLIER & _WORD
        key ^= key >> 29
    return key | 2  # clear of the two reserved keys


def event_key(topic: str | None) -> int:
    """Take the first eight bytes of an event's signature hash; 0 for a log with no topics."""
    return int(topic[2:18], 16) if topic else 0
