import threading

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Grimoire
from pipeline.core.config import GolemConfig, load_config
from pipeline.core.errors import NotFoundError
from pipeline.evm.facts.features import FeatureType, feature
from pipeline.interfaces.tools.toolbox import Toolbox
from pipeline.learning.labels import likeness
from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.triage.weights import WATCH_POINTS, evidence_of
from pipeline.runtime.drivers.embedded import Engine
from tests.pipeline.learning.triage.cases import ALICE, BOB, ETHER, VAULT, batch_of, log
from tests.pipeline.query.queue.story import BOT, TREASURY, at, bot_run, hash_of, payment_to

NO_FLOOR = {"triage.min_rarity": 0}


def shown(grimoire, **view):
    return {row.hash for row in grimoire.top(40, fold=False, **view)}


def alerted(grimoire):
    return {alert.hash for alert in grimoire.store.alerts()}


def test_muting_moves_look_alikes_to_their_own_view_until_it_is_undone(stocked, story):
    bots, before = set(map(hash_of, story.bots)), stocked.top()
    scores = stocked.sql("SELECT hash, score FROM transactions ORDER BY 1")
    assert stocked.top(muted=True) == []
    stocked.label(hash_of(story.bots[0]), "bot", mute=True)
    assert not shown(stocked) & bots
    assert stocked.top(1)[0].hash == hash_of(story.theft)
    assert [(row.muted_by, row.count) for row in stocked.top(muted=True)] == [("bot", 8)]
    assert shown(stocked, muted=True, label="bot") == bots
    assert shown(stocked, muted=True, label="other") == set()
    assert stocked.explain(hash_of(story.bots[3]), recall=False).muted_by == "bot"
    assert stocked.sql("SELECT hash, score FROM transactions ORDER BY 1") == scores
    stocked.unlabel(hash_of(story.bots[0]))
    assert [(row.hash, row.count) for row in stocked.top()] == [(r.hash, r.count) for r in before]


@pytest.mark.parametrize(
    "change",
    [
        {"dollars": 30_000_000},
        {"value": 5000 * ETHER},
        {"also": [log(VAULT, "OwnershipTransferred(address,address)", [ALICE, BOT])]},
    ],
    ids=["tokens", "ether", "ownership"],
)
def test_a_look_alike_with_far_more_at_stake_is_not_muted(stocked, story, change):
    stocked.label(hash_of(story.bots[0]), "bot", mute=True)
    usual, grave = at(20_000, bot_run(8, dollars=1500)), at(40_000, bot_run(9, **change))
    stocked.ingest_records([usual, grave])
    rows = Behaviours.from_table(
        stocked.store.find(map(hash_of, [story.bots[0], grave])).transactions
    )
    assert rows.alike(rows).all()
    assert shown(stocked) & {hash_of(usual), hash_of(grave)} == {hash_of(grave)}


def test_a_mute_holds_on_its_own_chain_only(stocked, story):
    stocked.label(hash_of(story.bots[0]), "bot", mute=True)
    stocked.ingest_records([elsewhere := at(0, bot_run(8), chain_id=10)])
    assert shown(stocked, chain_id=10) == {hash_of(elsewhere)}


def test_what_is_marked_important_is_never_muted(stocked, story):
    stocked.label(hash_of(story.bots[0]), "bot", mute=True)
    stocked.label(hash_of(story.bots[4]), "important")
    assert shown(stocked) & set(map(hash_of, story.bots)) == {hash_of(story.bots[4])}


def test_a_running_engine_stops_alerting_and_still_does_after_a_restart(stocked, story):
    days = iter(range(2, 20, 2))
    stocked = Grimoire(stocked.store.path, config=load_config(flags=NO_FLOOR))

    def run():
        return at(86_400 * (day := next(days)), bot_run(10 + day))

    with Engine(stocked.store, stocked.config, Toolbox) as engine:
        engine.process(batch_of([loud := run()]))
        teaching = threading.Thread(
            target=stocked.label, args=(hash_of(loud), "bot"), kwargs={"mute": True}
        )
        teaching.start()
        while teaching.is_alive():
            engine.apply_entries()
            teaching.join(0.02)
        engine.process(batch_of([quiet := run()]))
    stocked.ingest_records([restarted := run()])
    stocked.unlabel(hash_of(loud))
    stocked.ingest_records([loud_again := run()])
    runs = [hash_of(record) in alerted(stocked) for record in (loud, quiet, restarted, loud_again)]
    assert runs == [True, False, False, True]


def test_a_watch_raises_earlier_and_later_rows_alike_and_can_be_undone(stocked, story, golem):
    earlier = hash_of(story.payment)
    plain = stocked.explain(earlier, recall=False).score
    assert golem("watch", TREASURY, "--note", "ours").exit_code == 0
    stocked.ingest_records([later := at(9000, payment_to(TREASURY))])
    rows = [row for row in stocked.top(4, fold=False) if row.watched == [TREASURY]]
    assert {row.hash for row in rows} == {earlier, hash_of(later)}
    for row in rows:
        case = stocked.explain(row.hash, recall=False)
        assert (case.score, case.signals[0].name) == (pytest.approx(row.score), "watch")
        assert [reason for reason in row.reasons if "watched" in reason] == [row.reasons[0]]
        assert row.reasons[0].endswith("(ours)")
    raised = stocked.explain(earlier, recall=False).score
    assert evidence_of(raised) - evidence_of(plain) == pytest.approx(WATCH_POINTS)
    assert [row["address"] for row in golem("watch", "--json").rows] == [TREASURY]

    assert golem("watch", "--undo", TREASURY).exit_code == 0
    assert not {earlier, hash_of(later)} & {row.hash for row in stocked.top(9, fold=False)}
    assert stocked.watches() == []
    with pytest.raises(NotFoundError, match="has no watch"):
        stocked.unwatch(TREASURY)


def test_folding_never_hides_one_watched_address_behind_another(stocked):
    stocked.ingest_records(at(9000, payment_to(receiver)) for receiver in (BOB, BOB, TREASURY))
    for address in (BOB, TREASURY):
        stocked.watch(address)
    watched = {(*row.watched, row.count) for row in stocked.top() if row.watched}
    assert watched == {(BOB, 2), (TREASURY, 2)}


def test_rows_scored_under_the_watches_are_ranked_without_a_scan(grimoire, monkeypatch):
    grimoire.watch(TREASURY)
    grimoire.ingest_records([watched := payment_to(TREASURY), payment_to(BOB)])
    monkeypatch.setattr(type(grimoire.store), "query", None)
    assert [(row.hash, row.watched) for row in grimoire.top(1)] == [(hash_of(watched), [TREASURY])]


def test_a_watch_on_another_chain_raises_nothing(stocked):
    before = [(row.hash, row.score) for row in stocked.top()]
    stocked.watch(TREASURY, chain_id=10)
    assert [(row.hash, row.score) for row in stocked.top()] == before


def test_only_a_watched_example_mutes_what_is_watched(stocked, story):
    watched = hash_of(story.payment)
    stocked.ingest_records([other := at(9000, payment_to(BOB))])
    stocked.label(hash_of(other), "payment", mute=True)
    stocked.watch(TREASURY)
    assert watched in shown(stocked)
    stocked.label(watched, "payroll", mute=True)
    assert watched not in shown(stocked)


@pytest.mark.parametrize("points", [4, WATCH_POINTS, 40])
def test_the_weight_of_a_watch_does_not_change_what_a_watched_example_mutes(stocked, story, points):
    config = msgspec.convert({"triage": {"weights": {"watch": points}}}, GolemConfig)
    grimoire = Grimoire(stocked.store.path, config=config)
    grimoire.watch(TREASURY)
    grimoire.label(hash_of(story.payment), "payroll", mute=True)
    plain = at(9000, payment_to(BOB))
    odd = at(9000, payment_to(BOB, sender=ALICE, nonce=0, gas=9_000_000))
    watched = at(9000, payment_to(TREASURY))
    grimoire.ingest_records([plain, odd, watched])
    muted_by = [grimoire.explain(hash_of(r), recall=False).muted_by for r in (plain, odd, watched)]
    assert muted_by == ["payroll", None, "payroll"]
    assert hash_of(watched) not in alerted(grimoire)


CASE = st.tuples(
    st.integers(0, 1),
    st.sets(st.integers(0, 7)),
    st.sampled_from([ALICE, BOB]),
    st.sampled_from([BOT, VAULT, None]),
)


@given(st.lists(CASE, min_size=1, max_size=5), st.lists(CASE, min_size=1, max_size=5))
def test_likeness_agrees_with_sets(examples, rows):
    def features(case):
        return {
            feature(FeatureType.SELECTOR, case[0]),
            *(feature(FeatureType.EVENT, n) for n in case[1]),
        }

    def behaviours(cases):
        lists = [sorted(features(case)) for case in cases]
        return Behaviours.from_lists(lists, [c[2] for c in cases], [c[3] for c in cases])

    def alike(one, other):
        callee = one[3] is not None and one[3] == other[3]
        bar = likeness.SAME_ACTOR if callee or one[2] == other[2] else likeness.ANYONE
        bar = likeness.SAME_FUNCTION if callee and one[0] == other[0] else bar
        return len(features(one) & features(other)) >= bar * len(features(one) | features(other))

    expected = [[alike(row, example) for example in examples] for row in rows]
    assert np.array_equal(behaviours(examples).alike(behaviours(rows)), expected)
