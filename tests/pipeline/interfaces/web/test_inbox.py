"""The queue as an inbox, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from pipeline.evm.dollars import usd_text
from pipeline.learning.triage.triage import Triage
from pipeline.sources.simulated import SimulatedChain
from tests.browser import row_of
from tests.pipeline.sources.node.anvil import started
from tests.pipeline.sources.node.following import follower, running

pytestmark = pytest.mark.xdist_group("browser")


def listed(page):
    return page.locator("li.row").evaluate_all("rows => rows.map(row => row.dataset.hash)")


def expect_selected(page, tx_hash):
    expect(page.locator("li.row[aria-current=true]")).to_have_attribute("data-hash", tx_hash)


def open_queue(page, url):
    page.goto(url)
    expect(page.locator("li.row").first).to_be_visible()


def press(page, keys, *, toast=None):
    for key in keys:
        page.keyboard.press(key)
    if toast:
        expect(page.locator("#toast")).to_contain_text(toast)


def weights(grimoire):
    triage = Triage(grimoire.config, 1)
    triage.restore(grimoire._access.learned("triage")[1])
    return triage.weights


def test_the_place_is_kept_across_back_escape_and_reload(page, serve, real):
    rows = [row.hash for row in real.top(50, chain_id=1)]
    open_queue(page, serve() + "/?chain_id=1")
    page.get_by_role("button", name="Show more").click()
    row_of(page, rows[33]).locator(".rank").click()
    scroll = page.evaluate("scrollY")
    for come_back in (page.go_back, lambda: page.keyboard.press("Escape")):
        expect_selected(page, rows[33])
        press(page, "o")
        expect(page.locator("h1")).to_have_text(rows[33])
        come_back()
        for _ in range(2):
            expect_selected(page, rows[33])
            assert (listed(page), page.evaluate("scrollY")) == (rows, scroll)
            expect(page.get_by_label("Chain")).to_have_value("1")
            page.reload()
    expect_selected(page, rows[33])
    press(page, "m", toast="Muted")
    expect_selected(page, rows[34])
    assert [label.hash for label in real.labels()] == [rows[33]]


def test_the_list_holds_still_during_an_ingest_and_loads_on(page, serve, real):
    before = [row.hash for row in real.top(50)]
    open_queue(page, serve())
    press(page, "j" * 30)
    expect_selected(page, before[30])
    expect(page.locator("li.row.read")).to_have_count(30)
    place = row_of(page, before[30]).bounding_box()
    real.ingest_records(SimulatedChain(transactions_per_block=60).blocks(25, incidents_at=[22, 24]))
    lowest = real.explain(before[-1], recall=False).score
    new = [row.hash for row in real.top(60) if row.score > lowest and row.hash not in before]
    assert new
    expect(page.locator(".fresh")).to_contain_text(f"{len(new)} new")
    assert (listed(page), row_of(page, before[30]).bounding_box()) == (before, place)
    press(page, "j" * 22)
    expect(page.locator("li.row")).to_have_count(75)
    assert len(set(listed(page)) - set(new)) == 75
    press(page, "n")
    expect(page.locator("li.row")).to_have_count(25)
    assert listed(page) == [row.hash for row in real.top(25)]


def test_an_idle_tab_asks_only_for_the_revision(page, shown):
    open_queue(page, shown)
    page.wait_for_load_state("networkidle")
    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    for _ in range(2):
        page.wait_for_event("requestfinished")
    assert set(asked) == {"revision"}


def test_no_filter_drops_the_focus(page, serve, real):
    address = real.top(1)[0].from_address
    open_queue(page, serve())
    for typed in ("0x12", address):
        page.get_by_label("Touching").fill(typed)
        page.keyboard.press("Tab")
        page.keyboard.type("mev bot", delay=20)
        expect(page.get_by_label("Label", exact=True)).to_have_value("mev bot")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("Nothing matches")
    expect(page.get_by_label("Label", exact=True)).to_be_focused()
    for name, key in (("Time", "ArrowDown"), ("Chain", "ArrowDown"), ("Muted only", "Space")):
        url = page.url
        page.get_by_label(name).press(key)
        page.wait_for_url(lambda now, url=url: now != url)
        expect(page.get_by_label(name)).to_be_focused()
    assert real.labels() == []


def test_rows_lead_with_their_summary_and_filter_by_kind_and_dollars(page, shown, real_grimoire):
    wanted = real_grimoire.top(25, kind="unexplained_gain", min_usd=1e6)
    open_queue(page, shown)
    page.get_by_label("Kind").select_option("unexplained gain")
    page.get_by_label("At stake").select_option("1000000")
    expect(page.locator(".lead")).to_have_text([row.summary for row in wanted])
    page.locator(".lead").first.click()
    expect(page.locator(".summary")).to_have_text(wanted[0].summary)
    winner = real_grimoire.explain(wanted[0].hash, recall=False).winners[0]
    expect(page.locator(".sides .gain").first).to_contain_text(usd_text(winner.usd))


def test_a_group_opens_and_a_label_lists_each_of_its_rows(page, serve, real):
    group = next(row for row in real.top(25) if row.count > 2)
    url = serve()
    open_queue(page, url)
    row_of(page, group.hash).get_by_role("button", name="look-alikes").click()
    expect(page.locator("li.member")).to_have_count(group.count - 1)
    for keys in ("b", "jb", "jb"):
        press(page, keys)
    expect(page.locator(".chip.label")).to_have_count(3)
    press(page, "e")
    expect(page.locator("li.member")).to_have_count(0)
    open_queue(page, url + "/?label=boring")
    assert listed(page) == [group.hash, *group.folded[:2]]


def test_toasts_and_undo_are_true(page, serve, real):
    top, untaught = real.top(1)[0].hash, weights(real)
    open_queue(page, serve())
    press(page, "i", toast="Labelled")
    taught = weights(real)
    assert taught != untaught
    press(page, "i", toast="Nothing changed")
    press(page, "m", toast="stays in the queue")
    expect_selected(page, top)
    press(page, "u", toast="Undone.")
    press(page, "b", toast="“boring”")
    press(page, "u", toast="Undone.")
    assert ([label.label for label in real.labels()], weights(real)) == (["important"], taught)

    page.refused.append("ERR_FAILED")
    page.route("**/api/labels/*", lambda route: route.abort(), times=1)
    press(page, "u", toast="The undo failed")
    press(page, "u", toast="Undone.")
    assert (real.labels(), weights(real)) == ([], untaught)
    press(page, "u", toast="Nothing to undo")

    press(page, "b", toast="Labelled")
    real.label(top, "boring", note="a colleague's")
    press(page, "u", toast="changed elsewhere")
    assert len(real.labels()) == 1


def test_a_label_reopens_as_it_is_and_a_refusal_keeps_the_text(page, serve, real):
    group = next(row for row in real.top(25) if row.count > 1)
    real.label(group.hash, "bot", note="runs every block", mute=True)
    open_queue(page, serve() + "/?muted=true")
    expect(row_of(page, group.hash).get_by_text("runs every block")).to_be_visible()
    press(page, "l")
    note = page.get_by_label("Note")
    expect(note).to_have_value("runs every block")
    page.refused.append("400")
    note.fill("x" * 4001)
    note.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("at most 4,000")
    expect(note).to_have_value("x" * 4001)
    note.fill("seen before")
    note.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [(one.note, one.mute) for one in real.labels()] == [("seen before", True)]

    # A look-alike has no label of its own to take back.
    press(page, "e")
    row_of(page, group.folded[0]).hover()
    row_of(page, group.folded[0]).get_by_role("button", name="Unmute").click()
    expect(page.locator("li.row")).to_have_count(0)
    assert [(one.note, one.mute) for one in real.labels()] == [("seen before", False)]


def test_under_follow_a_reorg_marks_the_row_that_it_took(page, serve, tmp_path):
    grimoire = follower(tmp_path)
    with started(tmp_path) as anvil, running(grimoire, anvil.url) as wait:
        fork = anvil.call("evm_snapshot")
        anvil.transfer(1)
        wait(lambda report: report.last_block == 2)
        (orphan,) = (row.hash for row in grimoire.top() if row.block_number == 2)
        open_queue(page, serve())
        before = listed(page)
        anvil.call("evm_revert", fork)
        anvil.transfer(2, 3)
        wait(lambda report: (report.reorgs, report.last_block) == (1, 3))
        expect(row_of(page, orphan)).to_contain_text("no longer in the queue")
        assert listed(page) == before
        press(page, "n")
        expect(row_of(page, orphan)).to_have_count(0)
        assert listed(page) == [row.hash for row in grimoire.top()]
