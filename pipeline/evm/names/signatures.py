"""Events and functions, from Solidity-style text or from a JSON ABI."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import msgspec
from Crypto.Hash import keccak

_DECLARATION = re.compile(r"\s*(?:(event|function)\s+)?([A-Za-z_$][\w$]*)\s*(\(.*)", re.S | re.A)
_TYPE = re.compile(r"(address|bool|string|function|bytes\d*|u?int\d*|u?fixed[\dx]*)((?:\[\d*\])*)")
_ALIASES = {"uint": "uint256", "int": "int256", "fixed": "fixed128x18", "ufixed": "ufixed128x18"}
_MODIFIERS = {"indexed", "memory", "calldata", "storage", "payable"}
_UNNAMED_KINDS = ("error", "constructor", "fallback", "receive")

T = TypeVar("T")


@dataclass(frozen=True)
class Parameter:
    type: str  # canonical: a struct is "(address,uint256)"
    name: str = ""
    indexed: bool = False


@dataclass(frozen=True)
class Signature:
    """An event or a function.

    >>> parse_declaration("function transfer(address to, uint amount) returns (bool)").key
    '0xa9059cbb'
    """

    kind: str
    name: str
    parameters: tuple[Parameter, ...]

    @property
    def canonical(self) -> str:
        return f"{self.name}({','.join(parameter.type for parameter in self.parameters)})"

    @cached_property
    def key(self) -> str:
        """An event's first topic, or a function's selector."""
        digest = keccak.new(digest_bits=256, data=self.canonical.encode()).hexdigest()
        return "0x" + (digest if self.kind == "event" else digest[:8])

    @property
    def topic_count(self) -> int:
        return 1 + sum(parameter.indexed for parameter in self.parameters)

    def named(self, values: Iterable[T]) -> dict[str, T]:
        """Key one value a parameter by its name, or by its place if it has none of its own."""
        names = [parameter.name or f"_{at}" for at, parameter in enumerate(self.parameters)]
        if len(set(names)) < len(names):
            names = [f"_{at}" for at in range(len(names))]
        return dict(zip(names, values, strict=True))


def members_of(struct: str) -> list[str]:
    """Split a canonical struct type into the types of its members."""
    return _bracketed(struct)[0]


def parse_declaration(text: str) -> Signature:
    """Read "event Name(type indexed name, …)" or "function name(type, …)"."""
    match = _DECLARATION.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:80]!r} is not an event or function declaration")
    parts, _ = _bracketed(match[3])
    return Signature(match[1] or "function", match[2], tuple(map(_parse_parameter, parts)))


def _bracketed(text: str) -> tuple[list[str], str]:
    """Split the list that `text` opens with at its own commas, and give what follows it."""
    parts, start, depth = [], 1, 0
    for position, letter in enumerate(text):
        depth += (letter == "(") - (letter == ")")
        if depth == 0 or (depth == 1 and letter == ","):
            parts.append(text[start:position].strip())
            start = position + 1
        if depth == 0:
            return ([] if parts == [""] else parts), text[start:]
    raise ValueError(f"a bracket is not closed in {text[:80]!r}")


def _parse_parameter(text: str) -> Parameter:
    text = re.sub(r"^tuple\s*\(", "(", text)
    if text.startswith("("):
        parts, rest = _bracketed(text)
        arrays, _, rest = rest.partition(" ")
        members = ",".join(_parse_parameter(part).type for part in parts)
        type_, words = f"({members}){arrays}", rest.split()
    else:
        first, *words = text.split() or [""]
        type_ = _canonical_type(first)
    names = [word for word in words if word not in _MODIFIERS]
    return Parameter(type_, names[-1] if names else "", "indexed" in words)


def _canonical_type(text: str) -> str:
    match = _TYPE.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:80]!r} is not an ABI type")
    return _ALIASES.get(match[1], match[1]) + match[2]


class _AbiParameter(msgspec.Struct):
    type: str
    name: str | None = ""
    indexed: bool = False
    components: list["_AbiParameter"] = []

    def canonical(self) -> str:
        if not self.type.startswith("tuple"):
            return _canonical_type(self.type)
        members = ",".join(component.canonical() for component in self.components)
        return f"({members}){self.type.removeprefix('tuple')}"


class _AbiEntry(msgspec.Struct):
    type: str = "function"
    name: str = ""
    inputs: list[_AbiParameter] = []
    anonymous: bool = False


def parse_abi(entries: list[object]) -> Iterator[Signature]:
    """Read the events and functions of an ABI, whose entries are objects or declarations."""
    for number, entry in enumerate(entries, 1):
        try:
            signature = _parse_entry(entry)
        except (ValueError, msgspec.ValidationError) as error:
            raise ValueError(f"entry {number}: {error}") from None
        if signature is not None:
            yield signature


def _parse_entry(entry: object) -> Signature | None:
    if isinstance(entry, str):
        opening = re.split(r"[\s(]", entry.strip(), maxsplit=1)[0]
        return None if opening in _UNNAMED_KINDS else parse_declaration(entry)
    item = msgspec.convert(entry, _AbiEntry)
    if item.type in _UNNAMED_KINDS or item.anonymous:
        return None
    if item.type not in ("event", "function"):
        raise ValueError(f"{item.type[:80]!r} is no kind of ABI entry")
    if not re.fullmatch(r"[A-Za-z_$][\w$]*", item.name, re.A):
        raise ValueError(f"{item.name[:80]!r} is no name for an event or function")
    inputs = (Parameter(p.canonical(), p.name or "", p.indexed) for p in item.inputs)
    return Signature(item.type, item.name, tuple(inputs))
