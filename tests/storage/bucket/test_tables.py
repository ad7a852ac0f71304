import random
from pathlib import Path
from types import SimpleNamespace

from storage.bucket.tables import Recent, Table, merged, pack_table
from storage.files.checked import CheckedFile


def table_of(changes):
    data, checksum = pack_table(sorted(changes.items()))
    source = SimpleNamespace(read=lambda start, stop: memoryview(data)[start:stop])
    return Table(CheckedFile(Path("table"), checksum, lambda *_: source))


def test_layers_read_like_a_dictionary_from_any_key_in_both_directions():
    chance = random.Random(1)
    changes = [
        {chance.randbytes(1) * 2: chance.choice([None, b"", chance.randbytes(9000)]) for _ in keys}
        for keys in (range(200), range(0), range(90), range(20))
    ]
    layers = [*map(table_of, changes[:-1]), Recent(changes[-1])]
    expected = sorted({key: value for each in changes for key, value in each.items()}.items())
    for key in (b"", b"\xff" * 3, *(bytes([n, n]) for n in range(0, 256, 5))):
        after = merged(layer.items(key) for layer in layers)
        before = merged((layer.backwards(key) for layer in layers), backwards=True)
        assert list(after) == [item for item in expected if item[0] >= key]
        assert list(before) == [item for item in reversed(expected) if item[0] < key]
