"""A JSON scanner that finds the wanted values of regular records without making an object.

Decoding into objects costs more than all the rest of ingest, and holds the GIL. This kernel
only ever accepts: at anything unusual (an escape in a wanted value, text beyond ASCII, a repeated
key, an unexpected type, broken JSON) it gives up, and msgspec decodes those lines and names the
fault.

Each JSON object of a known shape becomes one row of `SLOTS` (start, length) pairs.
"""

from enum import IntEnum
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from pipeline.evm.facts.text import Characters, eight_characters
from pipeline.sources.records import shapes
from pipeline.sources.records.intrinsics import STRIDE, plain_characters

SLOTS = 17
LEVEL_SLOT = SLOTS - 1  # its start is a frame's level of nesting, or -1 for a null in `traces`
FIRST_TOPIC_SLOT = 4
ABSENT, NULL, OPENED = -1, -2, -3  # in place of a length
PADDING = b"\n" * STRIDE  # so that a stride can be read anywhere


class Node(IntEnum):
    """What a JSON object or array is. Objects come first, and their arrays in the same order."""

    RECORD = 0
    BLOCK = 1
    TRANSACTION = 2
    RECEIPT = 3
    LOG = 4
    AUTHORIZATION = 5
    TRACE = 6
    CALL = 7
    OTHER_OBJECT = 8
    TRANSACTIONS = 9
    RECEIPTS = 10
    LOGS = 11
    AUTHORIZATIONS = 12
    TRACES = 13
    CALLS = 14
    TOPICS = 15
    OTHER_ARRAY = 16
    SCALAR = 17
    ANYTHING = 18


SHAPES: dict[Node, type[msgspec.Struct]] = {
    Node.RECORD: shapes.Record,
    Node.BLOCK: shapes.Block,
    Node.TRANSACTION: shapes.Transaction,
    Node.RECEIPT: shapes.Receipt,
    Node.LOG: shapes.Log,
    Node.AUTHORIZATION: shapes.Authorization,
    Node.TRACE: shapes.Frame,
    Node.CALL: shapes.Frame,
}

# These kernels allocate nothing, and counting references to `text` would double their time.
_plain = partial(inner, _nrt=False)
_BUCKET_BITS = 10
_MULTIPLIER = 0x9E3779B97F4A7C15
_KEY_WORDS = 3
_QUOTE, _COMMA, _COLON, _MINUS, _DOT, _ZERO, _NINE, _BACKSLASH = b'",:-.09\\'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
# Constants, since `ord` in a kernel is slow to compile.
_A, _F, _N, _U, _LINE_FEED = b"afnu\n"
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))


def key_table() -> NDArray[np.uint64]:
    """Lay the shapes' keys out for open addressing: three words of text, shape, slot, content."""
    table = np.zeros((1 << _BUCKET_BITS, _KEY_WORDS + 3), np.uint64)
    for node, shape in SHAPES.items():
        for slot, field in enumerate(msgspec.structs.fields(shape)):
            words = np.frombuffer(field.encode_name.encode().ljust(8 * _KEY_WORDS, b"\0"), "<u8")
            bucket = ((int(words[0]) + 3 * int(words[1]) + node) * _MULTIPLIER) % 2**64
            bucket >>= 64 - _BUCKET_BITS
            while table[bucket, 0]:
                bucket = (bucket + 1) % len(table)
            content = Node.__members__.get(field.name.upper(), Node.SCALAR)
            table[bucket] = [*words, *np.array([node, slot, content], np.uint64)]
    return table


@_plain
def _word_of_key(text: Characters, start: int, length: int) -> Any:
    if length <= 0:
        return np.uint64(0)
    return eight_characters(text, start) & (~np.uint64(0) >> np.uint64(64 - 8 * min(length, 8)))


@_plain
def _look_up(keys: Any, node: int, text: Characters, start: int, length: int) -> tuple[Any, Any]:
    """Give a key's slot and what it should hold."""
    first = _word_of_key(text, start, length)
    second = _word_of_key(text, start + 8, length - 8)
    mixed = (first + np.uint64(3) * second + np.uint64(node)) * np.uint64(_MULTIPLIER)
    bucket = mixed >> np.uint64(64 - _BUCKET_BITS)
    while keys[bucket, 0]:
        same = keys[bucket, 0] == first and keys[bucket, 1] == second
        same = same and keys[bucket, 3] == np.uint64(node)
        if same and keys[bucket, 2] == _word_of_key(text, start + 16, length - 16):
            return np.int64(keys[bucket, 4]), np.int64(keys[bucket, 5])
        bucket = (bucket + np.uint64(1)) & np.uint64((1 << _BUCKET_BITS) - 1)
    return -1, Node.ANYTHING.value


@_plain
def _end_of_string(text: Characters, at: int) -> int:
    """Find the closing quote; -1 if the text is not plain ASCII."""
    plain = plain_characters(text, at)
    while plain == STRIDE:
        at += STRIDE
        plain = plain_characters(text, at)
    return at + plain if text[np.uint64(at + plain)] == _QUOTE else -1


@_plain
def _end_of_escaped_string(text: Characters, at: int) -> int:
    """Pass the escapes that Go writes in a `revertReason`; -1 at any other."""
    while text[at] != _QUOTE:
        if text[at] == _BACKSLASH:
            at += 1
            if text[at] == _U:
                if text[at + 1] != _ZERO or text[at + 2] != _ZERO:
                    return -1
                last = text[at + 4]
                is_hex = _ZERO <= last <= _NINE or _A <= last <= _F
                if not (_ZERO <= text[at + 3] <= _NINE and is_hex):
                    return -1
            elif text[at] != _QUOTE and text[at] != _BACKSLASH and text[at] != _N:
                return -1
        elif not 32 <= text[at] < 128:
            return -1
        at += 1
    return at


@_plain
def _end_of_digits(text: Characters, at: int) -> int:
    while _ZERO <= text[np.uint64(at)] <= _NINE:
        at += 1
    return at


@_plain
def _end_of_literal(text: Characters, at: int, wanted: bool) -> int:
    """Pass a whole number or null and, unless it is `wanted`, a fraction or a boolean; else -1."""
    word = eight_characters(text, at)
    if word & np.uint64(0xFFFFFFFF) == np.uint64(_NULL):
        return at + 4
    if not wanted:
        if word & np.uint64(0xFFFFFFFF) == np.uint64(_TRUE):
            return at + 4
        if word & np.uint64(0xFFFFFFFFFF) == np.uint64(_FALSE):
            return at + 5
        at += text[at] == _MINUS
    end = _end_of_digits(text, at)
    if end == at or (text[at] == _ZERO and end > at + 1):
        return -1
    if not wanted and text[end] == _DOT and _ZERO <= text[end + 1] <= _NINE:
        return _end_of_digits(text, end + 1)
    return end


@_plain
def _after_space(text: Characters, at: int) -> int:
    while text[np.uint64(at)] == 32 or text[np.uint64(at)] == 13 or text[np.uint64(at)] == 9:
        at += 1
    return at


@partial(kernel, _nrt=False)
def scan(text: Characters, keys: Any, nodes: Any, spans: Any, seen: Any, stack: Any) -> int:
    """Fill one row of `nodes` and `spans` an object. Return how many, or -1.

    `text` is lines that each hold one JSON object, followed by `PADDING`. `stack` has a row for
    each level of nesting allowed: what is open there, and the nearest object of a known shape.
    `seen` is marked for each node and slot that ever holds a string or a number.
    """
    at = depth = count = topics = 0
    while at < len(text) - len(PADDING):
        node = stack[depth - 1, 0] if depth else -1
        owner = stack[depth - 1, 1] if depth else -1
        slot, content = -1, Node.ANYTHING.value
        at = _after_space(text, at)
        if depth == 0:
            content = Node.RECORD.value
        elif node <= Node.OTHER_OBJECT.value:
            end = _end_of_string(text, at + 1) if text[np.uint64(at)] == _QUOTE else -1
            if end < 0:
                return -1
            slot, content = _look_up(keys, node, text, at + 1, end - at - 1)
            at = _after_space(text, end + 1)
            if text[np.uint64(at)] != _COLON or (slot >= 0 and spans[owner, slot, 1] != ABSENT):
                return -1
            at = _after_space(text, at + 1)
        elif node == Node.TOPICS.value:
            slot, content, topics = FIRST_TOPIC_SLOT + topics, Node.SCALAR.value, topics + 1
            if topics > 4 or text[np.uint64(at)] != _QUOTE:
                return -1
        elif node != Node.OTHER_ARRAY.value:
            content = node - Node.TRANSACTIONS.value + Node.TRANSACTION.value

        first = text[np.uint64(at)]
        if first == _OPEN_OBJECT or first == _OPEN_ARRAY:  # noqa: SIM109 (numba is slow at `in`)
            if content == Node.ANYTHING.value:
                content = (
                    Node.OTHER_ARRAY.value if first == _OPEN_ARRAY else Node.OTHER_OBJECT.value
                )
            is_array = content > Node.OTHER_OBJECT.value
            if content == Node.SCALAR.value or is_array != (first == _OPEN_ARRAY):
                return -1
            if depth == len(stack) or count == len(nodes):
                return -1
            if slot >= 0:
                spans[owner, slot, 1] = OPENED
            if content < Node.OTHER_OBJECT.value:
                nodes[count] = content
                owner, count = count, count + 1
                for empty in range(SLOTS):
                    spans[owner, empty, 1] = ABSENT
                spans[owner, LEVEL_SLOT, 0] = depth
            stack[depth, 0], stack[depth, 1] = content, owner
            depth, topics = depth + 1, 0
            at = _after_space(text, at + 1)
            if text[np.uint64(at)] != first + 2:  # not closed at once
                continue
        elif node == Node.TRACES.value:
            if first != _N or _end_of_literal(text, at, True) < 0 or count == len(nodes):
                return -1
            nodes[count], spans[count, LEVEL_SLOT, 0] = Node.TRACE.value, -1
            at, count = _after_space(text, at + 4), count + 1
        else:
            quoted = 1 if first == _QUOTE else 0
            end = _end_of_string(text, at + 1) if quoted else _end_of_literal(text, at, slot >= 0)
            if end < 0 and quoted and slot < 0:
                end = _end_of_escaped_string(text, at + 1)
            # Some nodes give every transaction a null `authorizationList`, and leaves null `calls`.
            may_be_null = content == Node.TRACE.value or content >= Node.AUTHORIZATIONS.value
            may_be_null &= content != Node.TOPICS.value
            if end < 0 or (content < Node.SCALAR.value and not (may_be_null and first == _N)):
                return -1
            if slot >= 0:
                spans[owner, slot, 0] = at + quoted
                spans[owner, slot, 1] = NULL if first == _N else end - at - quoted
                seen[nodes[owner], slot] |= first != _N
            at = _after_space(text, end + quoted)

        while depth and text[np.uint64(at)] != _COMMA:
            is_array = stack[depth - 1, 0] > Node.OTHER_OBJECT.value
            if text[np.uint64(at)] != (_CLOSE_ARRAY if is_array else _CLOSE_OBJECT):
                return -1
            at, depth = _after_space(text, at + 1), depth - 1
        if depth == 0 and text[np.uint64(at)] != _LINE_FEED:
            return -1
        at += 1
    return -1 if depth else count
