"""An input as nested calls. It says what was asked for; only a trace says what ran."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pipeline.evm.calls.abi import Fit, read_values
from pipeline.evm.calls.wrappers import WRAPPERS, Inner
from pipeline.evm.names import Names
from pipeline.evm.names.signatures import Signature

MOST_CALLS, MOST_DEPTH = 2_000, 16
_MOST_BYTES = 2**21  # over all levels, since each reads again what the one above has read


class Decoded(NamedTuple):
    function: Signature | None  # None if the selector is unknown
    arguments: dict[str, Any] | None  # None if the bytes do not fit; unnamed ones are _0, _1, …
    fit: Fit | None


@dataclass(frozen=True)
class Call:
    """One call. A wrapper is known by its selector alone, and any contract can take that."""

    depth: int
    call_type: str  # CALL or DELEGATECALL
    from_address: str  # the account that makes it: for a MultiSend's entries, the Safe
    to_address: str
    value: int
    input: bytes = field(repr=False)
    function: Signature | None = None
    arguments: dict[str, Any] | None = None
    fit: Fit | None = None
    unread: bool = False  # it wraps calls that are not listed: malformed, or beyond the limits

    @property
    def account(self) -> str:
        """The address whose storage and balance the called code works on."""
        return self.from_address if self.call_type == "DELEGATECALL" else self.to_address


def decode_input(data: bytes, names: Names, *, may_be_cut: bool = False) -> Decoded:
    """Read one input by the known function of its selector that fits best, the user's first.

    >>> decode_input(bytes.fromhex("2e1a7d4d" + "00" * 31 + "05"), Names()).arguments
    {'amount': 5}
    """
    known = names.layouts("0x" + data[:4].hex())
    best = Decoded(known[0] if known else None, None, None)
    for function in known:
        read = read_values([p.type for p in function.parameters], data[4:], may_be_cut=may_be_cut)
        if read and (read.fit == "exact" or best.fit is None):
            best = Decoded(function, function.named(read.values), read.fit)
        if best.fit == "exact":
            break
    return best


def calls_of(row: Mapping[str, Any], names: Names) -> list[Call]:
    """List a stored transaction's own call, then those wrapped in its input, in pre-order.

    A transaction without a callee has none. Hostile input raises nothing.
    """
    if row["to_address"] is None:
        return []
    data, value = bytes.fromhex((row["input"] or "0x")[2:]), int(row["value"] or 0)
    waiting = [Call(0, "CALL", row["from_address"], row["to_address"], value, data)]
    found: list[Call] = []
    allowance = max(_MOST_BYTES, len(data))
    while waiting:
        call = waiting.pop()
        if len(call.input) > allowance:
            found.append(replace(call, unread=True))
            continue
        allowance -= len(call.input)
        decoded = decode_input(call.input, names)
        room = MOST_CALLS - len(found) - len(waiting) - 1 if call.depth < MOST_DEPTH else 0
        inner, unread = _unwrap(decoded, room)
        found.append(replace(call, **decoded._asdict(), unread=unread))
        waiting.extend(_made_by(call, one) for one in reversed(inner))
    return found


def _unwrap(decoded: Decoded, room: int) -> tuple[list[Inner], bool]:
    unwrap = WRAPPERS.get(decoded.function.canonical) if decoded.function else None
    if unwrap is None or decoded.arguments is None:
        return [], unwrap is not None
    found: list[Inner] = []
    try:
        for inner in unwrap(*decoded.arguments.values()):
            if len(found) == room:
                return found, True
            found.append(inner)
    except ValueError:
        return found, True
    return found, False


def _made_by(outer: Call, inner: Inner) -> Call:
    if inner.to_address is None:
        return replace(outer, depth=outer.depth + 1, value=0, input=inner.input)
    return Call(
        outer.depth + 1, inner.call_type, outer.account, inner.to_address, inner.value, inner.input
    )
