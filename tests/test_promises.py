"""Programs written against a release keep working, and what it stored opens whole."""

import pytest

from pipeline.sources.simulated import SimulatedChain
from tests.interface import PINNED, promises
from tests.stores.make import HERE, digest, unpack


def test_nothing_that_was_promised_is_gone_and_nothing_is_promised_by_accident():
    pinned, now = set(PINNED.read_text().splitlines()), promises()
    assert sorted(pinned - now) == [], "a released interface was removed or changed"
    assert sorted(now - pinned) == [], (
        "if these are meant for good, run `python -m tests.interface`"
    )


@pytest.mark.parametrize("kept", sorted(HERE.glob("*.json")), ids=lambda path: path.stem)
def test_a_released_store_opens_whole_and_carries_on(kept, grimoire):
    expected = unpack(kept.stem, grimoire.store.path)
    check_whole(grimoire, expected)
    later = SimulatedChain(seed=1, first_block=111, first_timestamp=1_767_300_000)
    added = grimoire.ingest_records(later.blocks(5)).new
    grimoire.compact()
    assert grimoire.status().transactions == expected["views"]["transactions"]["digest"][0] + added
    assert grimoire.verify() == []


def check_whole(grimoire, expected):
    incident = expected["incident"]
    for view, stored in expected["views"].items():
        assert stored["digest"][0] > 0, view
        assert digest(grimoire, view, stored["columns"]) == stored["digest"], view
    tokens = {address: token.symbol for address, token in grimoire.store.tokens(1).items()}
    assert tokens == expected.get("tokens", {})
    # views.sql names its folder, so it is not kept.
    assert [found for found in grimoire.verify() if not found.path.endswith("views.sql")] == []
    assert incident in [row.hash for row in grimoire.top(3)]
    assert [label.label for label in grimoire.explain(incident).labels] == ["exploit"]
    assert len(grimoire.similar(incident, k=3)) == 3
    assert grimoire.top(1, muted=True)[0].muted_by == "noise"
    assert len(grimoire.watches()) == len(grimoire.advise()) == len(grimoire.consensus()) == 1
    assert incident in [episode.hash for episode in grimoire.recall()]
    assert grimoire.regime(history=True)
    assert grimoire.field_heads()


def test_todays_format_has_a_kept_store(grimoire):
    status = grimoire.status()
    assert (HERE / f"format-{status.format_version}-encoder-{status.encoder_version}.json").exists()
