"""Carries a value that is larger than a topic's limit as several messages of one partition.

Each part has the header `golem-part: NUMBER/COUNT NAME` and a piece of the value. The whole takes
the offset of its last part. What becomes of a value depends only on the messages from its first
part on, so a reader that starts again at the oldest part it held comes to the same results.
"""

import re
import uuid
from collections import deque
from dataclasses import dataclass, field, replace

from pipeline.stream.message import KafkaMessage
from pipeline.stream.values import Reject

PART_HEADER = "golem-part"
# What may pass in a partition from a value's first part to its last. It bounds memory and replay.
MAX_SPAN_BYTES = 256 << 20
MAX_OPEN_VALUES = 64
# Both must pass without a part, so that neither a wrong clock nor a busy producer ends a value.
_QUIET_MILLISECONDS = 600_000
_QUIET_MESSAGES = 100
_MESSAGE_OVERHEAD_BYTES = 2_000
_PART = re.compile(rb"([1-9][0-9]{0,5})/([1-9][0-9]{0,5}) (.{1,200})")

HeaderList = list[tuple[str, bytes]]


def room_in(limit: int) -> int:
    """Give the largest value for a topic's limit. Headers count, and a broker may compress anew."""
    return limit - limit // 100 - 1024


def split(value: bytes, *, limit: int, name: str) -> list[tuple[bytes, HeaderList]]:
    """Cut a value into messages for a topic's limit. One that fits stays as it is."""
    room = room_in(limit)
    if len(value) <= room:
        return [(value, [])]
    starts = range(0, len(value), room)
    unique = f"{name.encode('unicode_escape').decode()[:150]} ({uuid.uuid4().hex[:16]})"
    return [
        (value[start : start + room], [(PART_HEADER, f"{number}/{len(starts)} {unique}".encode())])
        for number, start in enumerate(starts, 1)
    ]


@dataclass
class _Open:
    first_offset: int
    count: int
    pieces: list[bytes] = field(default_factory=list)
    span_bytes: int = 0
    last_timestamp: int = 0
    messages_since: int = 0


class Joiner:
    """Joins the parts in one partition. Give it every message, in order."""

    def __init__(self) -> None:
        self._open: dict[bytes, _Open] = {}  # the oldest first
        self._joined: deque[bytes] = deque(maxlen=MAX_OPEN_VALUES)

    @property
    def held_from(self) -> int | None:
        """The offset of the oldest part that waits for others."""
        return next((value.first_offset for value in self._open.values()), None)

    def add(self, message: KafkaMessage) -> KafkaMessage:
        """Give the message, with the whole value if it is a last part."""
        if not self._open and PART_HEADER not in message.headers:
            return message
        unfinished = self._age(message)
        if PART_HEADER in message.headers:
            message = self._add_part(message)
        if len(self._open) > MAX_OPEN_VALUES:
            unfinished.append(self._give_up(next(iter(self._open)), message))
        return replace(message, unfinished=unfinished, held_from=self.held_from)

    def _age(self, message: KafkaMessage) -> list[Reject]:
        unfinished = []
        for name, value in list(self._open.items()):
            value.span_bytes += len(message.value or b"") + _MESSAGE_OVERHEAD_BYTES
            value.messages_since += 1
            if value.span_bytes > MAX_SPAN_BYTES or (
                value.messages_since >= _QUIET_MESSAGES
                and message.timestamp - value.last_timestamp >= _QUIET_MILLISECONDS
            ):
                unfinished.append(self._give_up(name, message))
        return unfinished

    def _give_up(self, name: bytes, message: KafkaMessage) -> Reject:
        value = self._open.pop(name)
        came = f"only {len(value.pieces)} of the {value.count} parts of {_shown(name)} came"
        return Reject(message.source, value.first_offset, f"{came}; send it again")

    def _add_part(self, message: KafkaMessage) -> KafkaMessage:
        held = replace(message, value=None, is_whole=False)
        found = _PART.fullmatch(message.headers[PART_HEADER] or b"")
        if not found or int(found[1]) > int(found[2]):
            return replace(held, fault=f"the header {PART_HEADER} must be NUMBER/COUNT NAME")
        number, count, name = int(found[1]), int(found[2]), found[3]
        if number == 1 and name not in self._open:
            self._open[name] = _Open(message.offset, count, span_bytes=len(message.value or b""))
        value = self._open.get(name)
        if value is None or count != value.count or number > len(value.pieces) + 1:
            # The last part speaks for all; after a whole value it is only a producer's retry.
            if number < count or (value is None and name in self._joined):
                return held
            cause = f"the last of the {count} parts of {_shown(name)} came without all before it"
            return replace(held, fault=f"{cause}; send it again")
        if number > len(value.pieces):
            value.pieces.append(message.value or b"")
            value.last_timestamp, value.messages_since = message.timestamp, 0
        if len(value.pieces) < count:
            return held
        self._joined.append(name)
        return replace(message, value=b"".join(self._open.pop(name).pieces))


def _shown(name: bytes) -> str:
    return name.decode(errors="replace")
