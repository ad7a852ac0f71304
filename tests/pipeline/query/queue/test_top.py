import subprocess
import sys

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.config.store import StoreConfig
from pipeline.core.errors import UsageError
from pipeline.query.queue import ranking
from tests.pipeline.learning.triage.cases import VAULT, address
from tests.pipeline.query.queue.story import BOT, TREASURY, at, bot_run, hash_of, theft


def hashes(rows):
    return [row.hash for row in rows]


def test_the_theft_leads_and_the_bot_is_one_row(stocked, story):
    first, second, *rest = stocked.top()
    assert (first.hash, first.count, first.rank) == (hash_of(story.theft), 1, 1)
    assert any("40M USDC" in reason for reason in first.reasons)
    assert first.rarity == 1200
    assert (second.to_address, second.count, len(second.folded)) == (BOT, 8, 5)
    assert {second.hash, *second.folded} < set(map(hash_of, story.bots))
    assert BOT not in [row.to_address for row in rest]


def test_unfolded_it_is_the_order_of_the_stored_scores(stocked):
    stored = stocked.sql("SELECT hash, score FROM transactions ORDER BY score DESC LIMIT 30")
    assert [{"hash": r.hash, "score": r.score} for r in stocked.top(30, fold=False)] == stored


def test_compaction_changes_nothing(stocked):
    views = [{}, {"since": "2h"}, {"touching": VAULT}]
    before = [stocked.top(**view) for view in views]
    stocked.compact()
    assert [stocked.top(**view) for view in views] == before


@pytest.mark.parametrize("touching", [None, BOT])
def test_since_counts_back_from_the_newest_block(stocked, story, touching):
    rows = stocked.top(since="2000s", fold=False, touching=touching)
    assert set(hashes(rows)) == set(map(hash_of, story.bots[-3:]))


def test_touching_finds_a_party_that_only_a_log_names(stocked, story):
    assert hashes(stocked.top(touching="0x" + TREASURY[2:].upper())) == [hash_of(story.payment)]
    assert stocked.top(touching=address("nobody")) == []


def test_an_address_in_many_files_gives_the_same_queue_under_a_new_watch(stocked, monkeypatch):
    stocked.watch(VAULT)
    expected = [stocked.top(touching=each) for each in (BOT, TREASURY, VAULT)]
    monkeypatch.setattr("storage.read.touching._FEW_SPANS", 0)
    assert [stocked.top(touching=each) for each in (BOT, TREASURY, VAULT)] == expected
    assert all(expected)


def test_chains_are_filtered_and_never_folded_together(story, tmp_path):
    grimoire = Grimoire(
        tmp_path / "store", config=GolemConfig(store=StoreConfig(shards=3, spread=2))
    )
    grimoire.ingest_records([at(0, bot_run(n), chain_id=(1, 10)[n % 2]) for n in range(9)])
    assert sorted((row.chain_id, row.count) for row in grimoire.top()) == [(1, 5), (10, 4)]
    (row,) = grimoire.top(chain_id=10)
    assert (row.chain_id, row.count) == (10, 4)
    assert [row.chain_id for row in grimoire.top(chain_id=10, touching=BOT)] == [10] * 4


def test_a_filter_by_label_or_address_does_not_fold(stocked, story):
    for record in story.bots[:3]:
        stocked.label(hash_of(record), "bot")
    assert [row.count for row in stocked.top(label="bot")] == [1] * 3
    assert [row.count for row in stocked.top(touching=BOT)] == [1] * 8


@pytest.mark.parametrize(("filters", "count"), [({}, 8), ({"since": "2000s"}, 3)])
def test_a_group_opens_as_it_stood(stocked, story, filters, count):
    (group,) = [row for row in stocked.top(**filters) if row.to_address == BOT]
    stocked.ingest_records([at(9000, bot_run(9))])
    members = hashes(stocked.folded(group.cursor))
    assert {group.hash, *members} == set(map(hash_of, story.bots[-count:]))
    assert members[:5] == group.folded


def test_ronins_larger_theft_is_not_folded_behind_the_smaller(real_grimoire):
    larger = "0xc28fad5e8d5e0ce6a2eaf67b6687be5d58113e16be590824d6cfa1a94467d0b7"
    score = real_grimoire.explain(larger, recall=False).score
    (depth,) = real_grimoire.sql("SELECT count(*) AS n FROM transactions WHERE score >= ?", [score])
    assert larger in hashes(real_grimoire.top(depth["n"]))


def test_no_group_hides_more_dollars_than_its_leader_has(real_grimoire):
    groups = [row for row in real_grimoire.top(100) if row.count > 1]
    assert groups
    for group in groups:
        most = max(member.usd or 0 for member in real_grimoire.folded(group.cursor))
        assert most <= max(group.usd or 0, 10_000)


def test_a_flood_of_look_alikes_does_not_shorten_the_page(stocked, monkeypatch):
    whole = hashes(stocked.top(3))
    monkeypatch.setattr(ranking, "_FIRST_DEPTH", 4)
    assert hashes(stocked.top(3)) == whole
    assert len(whole) == 3


def test_pages_hold_still_while_rows_and_mutes_arrive(stocked, story):
    expected = stocked.top(12, fold=False)
    pages = stocked.top(4, fold=False)
    stocked.ingest_records([at(9000, theft())])
    stocked.label(hash_of(story.bots[0]), "bot", mute=True)
    for _ in range(2):
        pages += stocked.top(4, fold=False, after=pages[-1].cursor)
    assert pages == expected
    assert hashes(stocked.top(12, fold=False)) != hashes(expected)


def test_folded_pages_neither_repeat_nor_skip(stocked):
    pages = stocked.top(1)
    while more := stocked.top(1, after=pages[-1].cursor):
        pages += more
    assert hashes(pages) == hashes(stocked.top(100))
    assert [row.rank for row in pages] == list(range(1, len(pages) + 1))


def test_a_cursor_is_refused_with_other_filters(stocked):
    with pytest.raises(UsageError, match="other filters"):
        stocked.top(after=stocked.top(1)[0].cursor, chain_id=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--since", "yesterday"], "not a span of time"),
        (["--touching", "0x12"], "40 hex digits"),
        (["--touching", "' OR 1=1 --"], "40 hex digits"),
        (["--after", "nonsense"], "not the cursor"),
        (["--after", "é"], "not the cursor"),
        (["-n", "-1"], "-1"),
    ],
)
def test_wrong_usage_names_the_cause(golem, arguments, cause):
    result = golem("top", *arguments)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_missing_store_gives_no_line_and_is_not_created(golem, tmp_path):
    result = golem("top", "--json")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "Try `golem follow`, `ingest` or `demo`" in result.stderr
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("columns", [81, 140])
def test_the_terminal_shows_whole_hashes_within_its_width(stocked, golem, columns):
    lines = golem("top", env={"COLUMNS": str(columns)}).stdout.splitlines()
    assert max(map(len, lines)) <= columns
    assert [line.split()[2] for line in lines if line[:1].isdigit()] == hashes(stocked.top())
    assert any("+7 look-alikes" in line for line in lines)


def test_top_loads_no_heavy_library_even_with_mutes(stocked, story):
    stocked.label(hash_of(story.bots[0]), "bot", mute=True)
    script = (
        "import sys; from pipeline.interfaces.cli.main import main\n"
        "main(['top', '--data-dir', sys.argv[1]], standalone_mode=False)\n"
        "print({'numba', 'duckdb', 'usearch', 'eth_abi', 'faust'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, str(stocked.store.path)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert hash_of(story.theft) in printed
    assert printed.splitlines()[-1] == "set()"
