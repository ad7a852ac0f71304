"""SQL that decodes ABI values from the hex column `data`. Positions are in bytes.

What a log's offsets or lengths put beyond its end is null.
"""

import re

from pipeline.evm.names.signatures import members_of
from pipeline.evm.sql.text import let

# Offsets may overlap, so without a bound a small log could decode to gigabytes.
MOST_DYNAMIC_ITEMS = 256

_ARRAY = re.compile(r"(.*)\[(\d*)\]")


def _is_dynamic(type_: str) -> bool:
    return re.search(r"\[\]|\b(string|bytes)\b", type_) is not None


def head_size(type_: str) -> int:
    """Count the bytes that a value takes in its place; a dynamic one has only an offset there.

    >>> head_size("(address,uint256[2])"), head_size("(address,bytes)")
    (96, 32)
    """
    if _is_dynamic(type_):
        return 32
    if array := _ARRAY.fullmatch(type_):
        return int(array[2]) * head_size(array[1])
    return sum(map(head_size, members_of(type_))) if type_.startswith("(") else 32


def sql_type(type_: str) -> str:
    if array := _ARRAY.fullmatch(type_):
        return sql_type(array[1]) + "[]"
    if type_.startswith("(") and (members := members_of(type_)):
        return f"STRUCT({', '.join(f'_{n} {sql_type(m)}' for n, m in enumerate(members))})"
    if re.fullmatch(r"u?int\d+", type_):
        return "BIGNUM"
    return "BOOLEAN" if type_ == "bool" else "VARCHAR"


def is_word(type_: str) -> bool:
    """Tell whether a topic holds such a value itself, and not its hash."""
    return type_.isalnum() and not _is_dynamic(type_)


def from_word(type_: str, word: str) -> str:
    if type_ == "address":
        return f"'0x' || substr({word}, 25)"
    if type_ == "bool":
        return f"{word} <> repeat('0', 64)"
    if sql_type(type_) == "BIGNUM":
        return f"abi_{type_.rstrip('0123456789')}({word})"
    if size := re.fullmatch(r"bytes(\d{1,2})", type_):
        return f"'0x' || substr({word}, 1, {2 * int(size[1])})"
    return f"'0x' || {word}"


def _word(at: str) -> str:
    return f"substr(data, {3 + 2 * int(at) if at.isdigit() else f'3 + 2 * ({at})'}, 64)"


def _within(end: str, value: str) -> str:
    return f"CASE WHEN 2 + 2 * ({end}) <= strlen(data) THEN {value} END"


def from_data(type_: str, at: str, base: str = "0", depth: int = 0, nested: bool = False) -> str:
    """Decode the value whose head is at `at`, in a tuple or array that starts at `base`."""
    if not _is_dynamic(type_):
        return _content(type_, at, depth + 1, nested)
    start = f"p{depth}"
    return let(start, f"{base} + abi_size({_word(at)})", _content(type_, start, depth + 1, nested))


def _content(type_: str, at: str, depth: int, nested: bool) -> str:
    if array := _ARRAY.fullmatch(type_):
        return _array(array[1], array[2], at, depth, nested)
    if type_ in ("bytes", "string"):
        size = f"n{depth}"
        digits = f"substr(data, 67 + 2 * {at}, 2 * {size})"
        value = f"'0x' || {digits}" if type_ == "bytes" else f"try(decode(unhex({digits})))"
        return let(size, f"abi_size({_word(at)})", _within(f"{at} + 32 + {size}", value))
    if not type_.startswith("("):
        return from_word(type_, _word(at))
    fields, size_so_far = [], 0
    for number, member in enumerate(members_of(type_)):
        fields.append(
            f"_{number} := {from_data(member, f'{at} + {size_so_far}', at, depth, nested)}"
        )
        size_so_far += head_size(member)
    if not fields:
        return "NULL::VARCHAR"
    return _within(f"{at} + {size_so_far}", f"struct_pack({', '.join(fields)})")


def _array(item: str, length: str, at: str, depth: int, nested: bool) -> str:
    """`nested` says that an array of dynamic items holds this one."""
    dynamic, step = _is_dynamic(item), head_size(item)
    if not step or (dynamic and nested):
        return f"NULL::{sql_type(item)}[]"
    count, index = f"n{depth}", f"i{depth}"
    first = at if length else f"{at} + 32"
    value = from_data(item, f"{first} + {step} * {index}", first, depth, nested or dynamic)
    items = f"list_transform(range({count}), lambda {index}: {value})"
    if dynamic:
        items = f"CASE WHEN {count} <= {MOST_DYNAMIC_ITEMS} THEN {items} END"
    counted = f"{length}::BIGINT" if length else f"abi_size({_word(at)})"
    return let(count, counted, _within(f"{first} + {step} * {count}", items))
