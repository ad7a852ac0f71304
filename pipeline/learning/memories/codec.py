"""Checkpoint entries: a version, then MessagePack that may hold arrays."""

from typing import Any, TypeVar

import msgspec
import numpy as np

from pipeline.core.errors import StoreError

T = TypeVar("T")

_VERSION = b"\x01"


def pack(state: object) -> bytes:
    return _VERSION + msgspec.msgpack.encode(state, enc_hook=_from_array)


def unpack(stored: bytes, shape: type[T]) -> T:
    try:
        if stored[:1] != _VERSION:
            raise ValueError(f"it has version {stored[:1].hex()}, not {_VERSION.hex()}")
        return msgspec.msgpack.decode(stored[1:], type=shape, dec_hook=_to_array)
    except (ValueError, msgspec.DecodeError) as error:
        raise StoreError(f"cannot read the checkpoint of the memories: {error}") from error


def _from_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _to_array(_: type, parts: Any) -> np.ndarray:
    dtype, shape, content = parts
    return np.frombuffer(content, dtype).reshape(shape).copy()
