"""EIP-7702: an account's signed leave to run another address's code as its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from coincurve import PublicKey
from Crypto.Hash import keccak

_MAGIC = b"\x05"
_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_NUMBERS = ("chainId", "nonce", "yParity", "r", "s")


class Authorization(NamedTuple):
    """It takes effect only if `nonce` is the account's, which no receipt or trace tells."""

    account: str | None  # the signer; None if the signature is invalid
    code_address: str | None  # the zero address clears the account's code
    nonce: int | None
    void: str | None  # why the chain must have skipped it


def authorizations_of(row: Mapping[str, Any]) -> list[Authorization]:
    """Read a stored transaction's authorizations. They hold even if the transaction fails."""
    entries = msgspec.json.decode(row.get("authorizations") or "[]")
    return [_read(entry, row["chain_id"]) for entry in entries]


def _read(entry: Mapping[str, Any], here: int) -> Authorization:
    import rlp  # it loads pydantic, which would add a tenth to the start of every command

    try:
        chain_id, nonce, parity, r, s = (int(str(entry[key]), 0) for key in _NUMBERS)
        address = bytes.fromhex(entry["address"][2:])
    except (KeyError, TypeError, ValueError):
        return Authorization(None, entry.get("address"), None, None)
    account = _signer(_MAGIC + rlp.encode([chain_id, address, nonce]), parity, r, s)
    void = None
    if account is None:
        void = "its signature is invalid"
    elif chain_id not in (0, here):
        void = f"it is signed for chain {chain_id}"
    elif nonce >= 2**64 - 1:
        void = "its nonce is too large"
    return Authorization(account, "0x" + address.hex(), nonce if nonce < 2**64 else None, void)


def _signer(message: bytes, parity: int, r: int, s: int) -> str | None:
    if parity not in (0, 1) or not 0 < r < _CURVE_ORDER or not 0 < s <= _CURVE_ORDER // 2:
        return None
    signature = r.to_bytes(32) + s.to_bytes(32) + bytes([parity])
    try:
        key = PublicKey.from_signature_and_message(signature, message, hasher=_keccak)
    except ValueError:
        return None
    return "0x" + _keccak(key.format(compressed=False)[1:])[12:].hex()


def _keccak(data: bytes) -> bytes:
    return keccak.new(digest_bits=256, data=data).digest()
