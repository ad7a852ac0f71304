import shutil

import pytest

from pipeline import Grimoire
from pipeline.core.errors import InputError, NotFoundError, UsageError
from pipeline.evm.transaction import sample
from pipeline.learning.labels.teacher import Request, read_requests
from pipeline.learning.triage.weights import WEIGHTS
from storage.types.entries import FeedbackEntry
from tests.pipeline.learning.triage.cases import ordinary_traffic
from tests.pipeline.query.queue.story import at, bot_run, hash_of, theft

A, B = "0x" + "ab" * 32, "0x" + "12" * 32


def test_a_label_is_listed_shown_and_undone(stocked, story, golem):
    stolen = hash_of(story.theft)
    assert (
        golem("label", stolen, "vault  drain", "--note", "[red]a\x1bb", "--author", "kim").exit_code
        == 0
    )
    stocked.label(stolen, "reported", author="agent:scout")
    assert [(one.label, one.note) for one in stocked.labels()] == [
        ("reported", None),
        ("vault drain", "[red]a\x1bb"),
    ]
    assert stocked.top(1)[0].labels == ["vault drain", "reported"]
    assert [row.hash for row in stocked.top(label="reported")] == [stolen]
    assert stocked.top(label="it's not given") == []
    assert len(stocked.sql("SELECT * FROM labels")) == 2
    for shown in (golem("label").stdout, golem("explain", stolen, "--no-recall").stdout):
        assert r"vault drain · [red]a\x1bb · by kim" in shown
        assert "model-labelled by agent:scout" in shown
    assert [
        row["label"] for row in golem("label", "--undo", stolen, "reported", "--json").rows
    ] == ["reported"]
    assert [one.label for one in stocked.unlabel(stolen)] == ["vault drain"]
    assert stocked.labels() == stocked.sql("SELECT * FROM labels") == []
    with pytest.raises(NotFoundError, match="has no label"):
        stocked.unlabel(stolen)


def test_a_name_is_stored_as_typed(stocked, story):
    assert stocked.label(hash_of(story.bots[0]), "Pool™ ½").label == "Pool™ ½"


def test_a_name_keeps_its_first_spelling_while_it_is_in_use(stocked, story):
    first, second = map(hash_of, story.bots[:2])
    stocked.label(first, "MEV bot")
    assert stocked.label(second, "mev ｂｏｔ").label == "MEV bot"
    assert len(stocked.labels("mev bot")) == len(stocked.top(label="MEV BOT", fold=False)) == 2
    stocked.unlabel(first, "mev bot")
    stocked.unlabel(second)
    assert stocked.label(first, "mev bot").label == "mev bot"


def test_a_verdict_is_fed_back_once_and_replaces_its_opposite(stocked, story):
    for name in ("important", "Important", "boring"):
        stocked.label(hash_of(story.theft), name)
    feedback = stocked.store.journal.every(FeedbackEntry)
    assert [entry.important for entry in feedback] == [True, False]
    assert [label.label for label in stocked.labels()] == ["boring"]


def test_undone_verdicts_leave_later_scores_as_they_would_have_been(stocked, story, tmp_path):
    shutil.copytree(stocked.store.path, tmp_path / "untaught")
    untaught = Grimoire(tmp_path / "untaught", config=stocked.config)
    for name in ("important", "boring"):
        stocked.label(hash_of(story.bots[0]), name)
    stocked.unlabel(hash_of(story.bots[0]))
    later = at(9000, bot_run(9))
    for grimoire in (stocked, untaught):
        grimoire.ingest_records([later])
    assert stocked.explain(hash_of(later)).score == untaught.explain(hash_of(later)).score


def test_an_empty_note_clears_it_and_none_keeps_it(stocked, story):
    notes = [stocked.label(hash_of(story.theft), "x", note=note).note for note in ("a", None, "")]
    assert notes == ["a", "a", None]


def test_boring_lowers_the_weights_of_the_signals_that_fired(stocked, story):
    for record in story.bots:
        stocked.label(hash_of(record), "boring")
    stocked.ingest_records([later := at(9000, bot_run(9))])
    (row,) = stocked.store.find([hash_of(later)]).transactions.to_pylist()
    assert row["detail_weight_loan"] < WEIGHTS["loan"]
    assert row["detail_weight_admin"] > WEIGHTS["admin"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "  "}, "needs a name"),
        ({"name": "x" * 81}, "at most 80"),
        ({"name": "x", "note": "\udcff"}, "not valid Unicode"),
        ({"name": "important", "mute": True}, "both important and muted"),
    ],
)
def test_a_bad_label_is_refused(grimoire, options, cause):
    with pytest.raises(UsageError, match=cause):
        grimoire.label(A, **options)


@pytest.mark.parametrize(
    "words",
    [
        [A],
        [A, "x", "y"],
        ["--undo"],
        ["--mute"],
        ["--csv", "f", A],
        ["--list", "--undo", A],
        ["--undo", A, "--mute"],
    ],
)
def test_wrong_usage_of_the_command(golem, words):
    assert golem("label", *words).exit_code == 2


def test_a_file_is_labelled_once_and_missing_rows_are_named(stocked, story, golem, tmp_path):
    bot, stolen = hash_of(story.bots[0]), hash_of(story.theft)
    path = tmp_path / "labels.csv"
    path.write_text(
        f"hash,label,mute\n{bot},bot,yes\n{stolen},important,\n{stolen},important,\n{A},x,\n"
    )
    first, second = (golem("label", "--csv", path, "--json") for _ in range(2))
    assert (first.exit_code, first.rows) == (3, [{"added": 2, "unchanged": 1, "missing": [A]}])
    assert second.rows == [{"added": 0, "unchanged": 3, "missing": [A]}]
    assert [(one.hash, one.mute) for one in stocked.labels()] == [(stolen, False), (bot, True)]
    assert len(stocked.store.journal.every(FeedbackEntry)) == 1


def test_one_bad_row_stops_the_whole_file(stocked, story, tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text(f"hash,label\n{hash_of(story.theft)},theft\n1.23E+76,bot\n")
    with pytest.raises(InputError, match=r"line 3: '1.23E\+76' is no transaction hash"):
        stocked.label_file(path)
    assert stocked.labels() == []


def requests(tmp_path, content):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_requests(path, mute=False, chain_id=None, author=None)


PLAIN = f"hash,label\n{A},café\n{B},bot\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", ";").replace("\n", ";;\r\n;;\r\n"),
        PLAIN.replace(",", "\t"),
        "sep=,\nMy labels\n\n" + PLAIN,
        PLAIN.removeprefix("hash,label\n"),
        f'Tag , Date, Transaction Hash\n"café", today, {A.upper()}\nbot,,"=""{B}"""',
        f"tx,label\nhttps://etherscan.io/tx/{A},café\n# checked\ntx,label\n'{B[2:]},bot",
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, content):
    assert requests(tmp_path, content) == [Request(A, "café"), Request(B, "bot")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "needs a header row with the columns hash, label"),
        ("hash,label\n", "no labels"),
        (f"hash,label\n{A},\n", "line 2: the label is missing"),
        (f"hash,label\n{A},a,b\n", "line 2: 3 cells under 2 columns"),
        (f'hash,label\n{A},"open\n{B},bot\n', "line 3"),
        (f"hash,label,mute\n{A},a,maybe\n", "yes or no"),
        (f"hash,label,chain_id\n{A},a,base\n", "whole number"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_malformed_file_names_the_place_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        requests(tmp_path, content)


def test_classify_names_what_it_was_taught_and_nothing_else(stocked, story, golem):
    stocked.ingest_records([second_theft := at(9000, theft())])
    asked = [hash_of(record) for record in (story.bots[5], second_theft, story.payment)]
    assert [answer.label for answer in stocked.classify(asked)] == [None] * 3
    stocked.label(hash_of(story.bots[0]), "bot")
    stocked.label(hash_of(story.theft), "theft")
    stocked.label(hash_of(story.theft), "important")
    rows = golem("classify", *asked, "--json").rows
    assert [(row["hash"], row["label"]) for row in rows] == list(
        zip(asked, ["bot", "theft", None], strict=True)
    )
    assert "unknown" in golem("classify", asked[2]).stdout
    stocked.unlabel(hash_of(story.bots[0]))
    assert stocked.classify(asked[0])[0].label is None


def test_the_sample_of_a_pruned_store_is_still_full(stocked):
    recent = [at(900_000, record) for record in ordinary_traffic(250)]
    stocked.ingest_records(recent)
    stocked.prune(keep="1d")
    sampled = {one.row["hash"] for one in sample(stocked.store)}
    assert len(sampled & set(map(hash_of, recent))) > 150


def test_a_contradicting_label_waits_in_quarantine_until_its_rivals_are_undone(stocked, story):
    first, second, third, odd, asked, *_ = map(hash_of, story.bots)
    for tx_hash in (first, second, third):
        stocked.label(tx_hash, "bot")
    assert stocked.label(odd, "theft").quarantined
    assert [answer.label for answer in stocked.classify([asked, odd])] == ["bot", "theft"]
    for tx_hash in (first, second, third):
        stocked.unlabel(tx_hash)
    assert not stocked.labels()[0].quarantined
    assert stocked.classify(asked)[0].label == "theft"
