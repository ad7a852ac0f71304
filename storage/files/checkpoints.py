"""The bytes of a checkpoint: named values, each compressed alone so that one can be read alone.

A checkpoint is a few layers, of which a later one overrides an earlier. A new layer holds only
the values that changed, so an idle chain costs no writing.
"""

from collections.abc import Mapping, Sequence

import msgspec
import pyarrow as pa

_MOST_LAYERS = 4

_Packed = dict[str, tuple[int, memoryview]]
_unpack = msgspec.msgpack.Decoder(_Packed).decode


def encode_checkpoint(
    state: Mapping[str, bytes], layers: Sequence[memoryview] = ()
) -> tuple[bytes, list[int]]:
    """Give a new layer, and the places in `layers` of those that must stay beneath it."""
    codec = pa.Codec("zstd", compression_level=1)
    packed = {key: (len(data), codec.compress(data, asbytes=True)) for key, data in state.items()}
    earlier, kept = [_unpack(layer) for layer in layers], list[int]()
    settled: set[str] = set()
    for place, layer in reversed(list(enumerate(earlier))):
        same = [key for key in layer.keys() - settled if layer[key] == packed.get(key)]
        useful = sum(len(layer[key][1]) for key in same)
        # A layer that is mostly stale goes, as does one with a value that must vanish.
        worth = 4 * useful >= len(layers[place]) and layer.keys() <= packed.keys()
        if worth and len(kept) < _MOST_LAYERS - 1:
            kept.insert(0, place)
            settled |= layer.keys()
    beneath = {key: value for place in kept for key, value in earlier[place].items()}
    changed = {key: value for key, value in packed.items() if value != beneath.get(key)}
    return msgspec.msgpack.encode(changed), kept


def decode_checkpoint(layers: Sequence[memoryview], prefix: str) -> dict[str, bytes]:
    packed = {key: value for layer in layers for key, value in _unpack(layer).items()}
    return {
        key: pa.decompress(value, size, codec="zstd", asbytes=True) if size else b""
        for key, (size, value) in packed.items()
        if key.startswith(prefix)
    }
