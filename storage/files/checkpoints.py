"""The bytes of a checkpoint: named values, each compressed alone so that one can be read alone."""

from collections.abc import Mapping

import msgspec
import pyarrow as pa


def encode_checkpoint(state: Mapping[str, bytes]) -> bytes:
    codec = pa.Codec("zstd", compression_level=1)
    packed = {key: (len(data), codec.compress(data, asbytes=True)) for key, data in state.items()}
    return msgspec.msgpack.encode(packed)


def decode_checkpoint(data: memoryview, prefix: str) -> dict[str, bytes]:
    packed = msgspec.msgpack.decode(data, type=dict[str, tuple[int, memoryview]])
    return {
        key: pa.decompress(value, size, codec="zstd", asbytes=True) if size else b""
        for key, (size, value) in packed.items()
        if key.startswith(prefix)
    }
