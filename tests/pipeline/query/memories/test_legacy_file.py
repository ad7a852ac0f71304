import hashlib
import itertools

import msgspec
import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.errors import InputError, UsageError
from pipeline.learning.memories.scales import SCALES
from pipeline.query.memories.legacy import file, imported
from pipeline.sources.simulated import SimulatedChain


def with_incidents(path, seed=1):
    store = Grimoire(path, config=GolemConfig())
    chain = SimulatedChain(seed=seed, transactions_per_block=5)
    store.ingest_records(chain.blocks(5, incidents_at=range(5)))
    return store, [incident.hash for incident in chain.incidents]


def seen(store, tx_hash):
    return [(a.lesson, a.generations_back) for a in store.explain(tx_hash).familiarity.ancestors]


@pytest.fixture(scope="module")
def legacy(demo, tmp_path_factory):
    path = tmp_path_factory.mktemp("legacy") / "demo.legacy"
    demo[0].export_legacy(path)
    return path


def test_a_grandchild_hears_both_ancestors_and_no_withdrawn_label(tmp_path):
    (first, cases), (second, _), (third, own) = (with_incidents(tmp_path / n) for n in "abc")
    first.label(cases[0], "oracle attack", note="thin pool")
    first.label(cases[3], "mistake")
    first.unlabel(cases[3])
    second.import_legacy(first.export_legacy(tmp_path / "1").path)
    second.label(cases[1], "re-entrancy")
    imported = third.import_legacy(second.export_legacy(tmp_path / "2").path)
    assert (imported.generations, imported.lessons, imported.new_generations) == (2, 2, 2)
    assert seen(third, own[0]) == [(f"oracle attack (Simulated chain {cases[0]}): thin pool", 2)]
    assert seen(third, own[1]) == [(f"re-entrancy (Simulated chain {cases[1]})", 1)]
    assert seen(third, own[3]) == []


def test_a_repeated_an_older_and_ones_own_legacy_change_nothing(tmp_path, grimoire):
    parent = Grimoire(tmp_path / "parent", config=GolemConfig())
    for name in ("old", "new"):
        parent.record_outcome(name, 0.9, regime="calm")
        parent.export_legacy(tmp_path / name)
    order = ("old", "new", "new", "old")
    assert [grimoire.import_legacy(tmp_path / n).new_generations for n in order] == [1, 1, 0, 0]
    assert [(a.strategy, a.outcomes) for a in grimoire.advise()] == [("new", 1), ("old", 1)]
    assert parent.import_legacy(tmp_path / "new").new_generations == 0


def test_an_heir_calls_a_like_period_by_its_ancestors_name(legacy, grimoire):
    grimoire.import_legacy(legacy)
    grimoire.ingest_records(SimulatedChain(seed=5, transactions_per_block=100).blocks(30))
    (period,) = grimoire.regime()
    assert period.name == "simulated calm"
    assert grimoire.advise(regime=period.name)[0].strategy == "simulated: provide liquidity"


def test_every_regime_is_factored_back_from_its_product():
    for levels in itertools.product(*((*scale, None) for scale in SCALES.values())):
        state = {signal: level for signal, level in zip(SCALES, levels, strict=True) if level}
        assert imported.state_of(imported.product_of(state)) == state


def resealed(content, change):
    body = msgspec.msgpack.decode(content[42:])
    change(body["generations"][-1])
    packed = msgspec.msgpack.encode(body)
    return content[:10] + hashlib.sha256(packed).digest() + packed


FAULTS = {
    "empty": (lambda c: b"", "not a legacy file"),
    "text": (lambda c: b"hash,label\n", "not a legacy file"),
    "header only": (lambda c: c[:9], "damaged or cut short"),
    "cut short": (lambda c: c[:-1], "damaged or cut short"),
    "longer": (lambda c: c + b"\n", "damaged or cut short"),
    "flipped": (lambda c: c[:900] + bytes([c[900] ^ 1]) + c[901:], "checksum is wrong"),
    "newer": (lambda c: c[:8] + b"\0\2" + c[10:], "has format 2"),
    "encoder": (lambda c: resealed(c, lambda g: g.update(encoder_version=99)), "encoder 99"),
    "width": (lambda c: resealed(c, lambda g: g["shards"][0].update(pairs=b"x")), "length >= 1280"),
    "nan": (
        lambda c: resealed(c, lambda g: g.update(strategies=[["a", "b", float("nan"), 1]])),
        "strategies",
    ),
    "codebook": (
        lambda c: resealed(c, lambda g: g.update(regimes=[["calm", bytes(1280)]])),
        "another codebook",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_damaged_or_foreign_file_is_refused_and_changes_nothing(
    fault, legacy, grimoire, tmp_path
):
    spoil, cause = FAULTS[fault]
    (tmp_path / "bad").write_bytes(spoil(legacy.read_bytes()))
    with pytest.raises(InputError, match=f"nothing was changed.*{cause}"):
        grimoire.import_legacy(tmp_path / "bad")
    assert not grimoire.store.exists


def test_export_replaces_a_legacy_but_no_other_file(demo, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for path in (tmp_path / "notes", tmp_path, tmp_path / "no" / "folder"):
        with pytest.raises(UsageError):
            demo[0].export_legacy(path)
    sizes = [demo[0].export_legacy(tmp_path / "legacy").size_bytes for _ in range(2)]
    assert sizes == [file.read_legacy(tmp_path / "legacy")[1]] * 2
    assert sizes[0] < 20_000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["legacy", "notes"]
    assert (tmp_path / "notes").read_text() == "mine"
