"""The page in headless Chromium. Any console error fails the test."""

import re
import threading
from contextlib import ExitStack, closing
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.interfaces.web import console
from pipeline.sources.simulated import SimulatedChain
from tests.browser import fits_the_window, row_of, served, watched_page
from tests.pipeline.sources.exporters import chain
from tests.pipeline.sources.node.provider import Provider
from tests.pipeline.sources.node.test_faults import BLOCK_FAULTS, follow, lying
from tests.support import write_records

# They share the real store.
pytestmark = pytest.mark.xdist_group("browser")

ENDLESS = "SELECT sum(hash(range)) FROM range(10000000000000)"


def test_muting_a_group_by_keyboard_and_undoing_it(page, serve, real):
    queue = real.top(25)
    position, group = next((n, row) for n, row in enumerate(queue) if row.count > 1)
    page.goto(serve())
    expect(row_of(page, group.hash)).to_contain_text("look-alike")
    for _ in range(position):
        page.keyboard.press("j")
    page.keyboard.press("m")
    expect(row_of(page, group.hash)).to_have_count(0)
    expect(page.locator("li.row")).to_have_count(25)
    assert not {group.hash, *group.folded} & {row.hash for row in real.top(25)}
    page.get_by_label("Muted only").check()
    expect(row_of(page, group.hash)).to_contain_text("muted as")
    page.go_back()
    expect(page.locator("li.row")).to_have_count(25)
    page.keyboard.press("Escape")
    page.keyboard.press("u")
    expect(row_of(page, group.hash)).to_have_count(1)
    assert real.labels() == []


def test_opening_an_exploit_with_hundreds_of_logs(page, serve, real):
    logs = {row.hash: len(real.explain(row.hash, recall=False).logs) for row in real.top(25)}
    exploit = max(logs, key=logs.get)
    assert logs[exploit] >= 500
    page.goto(serve())
    row_of(page, exploit).locator("a.lead").click()
    expect(page.locator("h1")).to_have_text(exploit)
    expect(page.locator(".loading")).to_have_count(0)
    assert 2 <= page.locator(".party").count() <= 7
    assert 1 <= page.locator(".arrow").count() <= 24
    expect(page.locator(".party .gain").first).to_be_visible()
    expect(page.get_by_role("link", name="↗")).to_have_attribute("href", real.explain(exploit).url)
    expect(page.get_by_text("What they share")).to_be_visible()
    page.get_by_role("button", name=f"Show all {logs[exploit]} logs").click()
    expect(page.locator(".arguments")).to_have_count(logs[exploit])
    assert fits_the_window(page)
    page.reload()
    expect(page.locator("h1")).to_have_text(exploit)


def test_a_label_holding_html_shows_as_text(page, serve, real):
    html = "<img src=x onerror=alert(1)><b>"
    page.goto(serve())
    expect(page.locator("li.row")).to_have_count(25)
    page.keyboard.press("l")
    page.keyboard.type(html)
    page.keyboard.press("Enter")
    expect(page.locator("li.row .chip.label")).to_contain_text(html)
    page.keyboard.press("Enter")
    expect(page.locator(".title .chip.label")).to_contain_text(html)
    assert page.locator("main img, main b, #toast img").count() == 0


def test_running_queries_and_downloading_one(page, serve, real):
    page.goto(serve() + "/sql")
    expect(page.locator("aside button")).to_have_count(5)
    for example in page.locator("aside button").all():
        example.click()
        expect(page.locator(".result tbody tr").first).to_be_visible()
    page.get_by_label("Query").fill(
        "SELECT count(*) AS n, 9007199254740993 AS odd FROM transactions"
    )
    page.keyboard.press("Control+Enter")
    count = str(real.status().transactions)
    expect(page.locator(".result td")).to_have_text([count, "9007199254740993"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text().split() == ["n,odd", f"{count},9007199254740993"]


def test_traffic_and_health_in_both_themes(page, serve, real):
    page.goto(serve() + "/traffic")
    for theme in ("Dark", "Light"):
        expect(page.locator("canvas")).to_have_count(4)
        expect(page.get_by_text("What moved")).to_be_visible()
        assert fits_the_window(page)
        page.get_by_role("button", name=theme).click()
        expect(page.locator("html")).to_have_attribute("data-theme", theme.lower())
    page.keyboard.press("4")
    expect(page.locator(".tile").first).to_contain_text(f"{real.status().transactions:,}")


def test_a_held_key_labels_once_and_the_row_keeps_the_focus(page, serve, real):
    second = real.top(2)[1].hash
    page.goto(serve())
    expect(page.locator("li.row")).to_have_count(25)
    page.keyboard.press("j")
    for _ in range(3):
        page.keyboard.down("i")
    page.keyboard.up("i")
    expect(row_of(page, second).locator(".chip.label")).to_have_count(1)
    expect(row_of(page, second)).to_be_focused()
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_contain_text("Undone")
    assert real.labels() == []


def test_numbers_too_large_for_a_double_stay_exact(page, serve, grimoire):
    chain_id = 2**63 - 1
    grimoire.ingest_records(SimulatedChain(chain_id=chain_id, transactions_per_block=2).blocks(1))
    page.goto(serve() + "/health")
    expect(page.locator("main")).to_contain_text(str(chain_id))
    page.keyboard.press("1")
    expect(page.locator("li.row").first).to_be_visible()
    page.keyboard.press("i")
    expect(page.locator(".chip.label")).to_have_count(1)
    assert [label.chain_id for label in grimoire.labels()] == [chain_id]


def test_the_search_box_takes_links_and_bare_digits(page, shown, real_grimoire):
    row = real_grimoire.top(1)[0]
    page.goto(shown)
    box = page.get_by_role("search").locator("input")
    for text in (f"https://etherscan.io/tx/{row.hash}#eventlog", f" {row.hash[2:].upper()} "):
        box.fill(text)
        box.press("Enter")
        expect(page.locator("h1")).to_have_text(row.hash)
        page.go_back()
    box.fill(f"https://etherscan.io/address/{row.from_address}?tab=txs")
    box.press("Enter")
    expect(page.locator("h1")).to_have_text(row.from_address)
    page.get_by_role("link", name="In the queue").click()
    expect(page.get_by_label("Touching")).to_have_value(row.from_address)
    box.fill(row.hash[:-1])
    box.press("Enter")
    expect(page.locator("#toast")).to_contain_text("Paste a transaction hash")


def test_a_bar_reads_out_its_own_whole_count(page, serve, grimoire):
    blocks = list(SimulatedChain(transactions_per_block=9).blocks(23))
    undated = SimulatedChain(first_block=10**6, seed=5, transactions_per_block=3).blocks(1)
    (tx, *_) = next(undated)["block"]["transactions"]
    grimoire.ingest_records([*blocks, {"chain_id": blocks[0]["chain_id"], "transaction": tx}])
    whole = {bucket.time: bucket.transactions for bucket in grimoire.traffic()}
    counts = [whole[bucket.time] for bucket in grimoire.traffic(since="150s")]
    assert len(set(counts)) > 1
    page.goto(serve() + "/traffic?since=150s")
    expect(page.locator("main")).to_contain_text("Not shown: 1 transaction")
    expect(page.locator(".span")).to_contain_text("Counted back from the newest stored block, at 2")
    chart = page.locator(".chart").first
    area = chart.locator(".u-over").bounding_box()
    for place, count in enumerate(counts):
        for part in (0.1, 0.9):
            page.mouse.move(area["x"] + area["width"] * (place + part) / len(counts), area["y"] + 9)
            expect(chart.locator(".u-value").last).to_have_text(str(count))


def test_traffic_counts_drift_and_tells_regimes_and_windows_apart(page, shown, real_grimoire):
    drifts = sum(alert.kind == "drift" for alert in real_grimoire.store.alerts())
    assert drifts > 0
    page.goto(shown + "/traffic?chain_id=1")
    expect(page.locator("main")).to_contain_text(f"and {drifts} on drift")
    for more in page.get_by_role("button", name=re.compile("Show all .* periods")).all():
        more.click()
    inks = page.locator(".swatch").evaluate_all("all => all.map(one => one.style.background)")
    known = [any(one.signals.values()) for one in real_grimoire.regime(chain_id=1, history=True)]
    assert len(inks) == sum(known) > 1
    expect(page.locator("main")).to_contain_text(f"Not shown: {known.count(False)} periods")
    assert all(one != other for one, other in pairwise(inks))
    window = next(d for d in real_grimoire.drift(chain_id=1, history=True) if d.moved)
    first = page.locator("table", has_text="What moved").locator("td").first
    expect(first).to_have_text(re.compile(f"20.* UTCblock {window.from_block:,}"))
    drifts = [d for d in real_grimoire.drift(chain_id=1, history=True) if d.moved][:8]
    place, window = next((n, d) for n, d in enumerate(drifts) if d.kinds and d.protocols)
    row = page.locator("table", has_text="What moved").locator("tbody tr").nth(place)
    expect(row).to_contain_text(f"Kinds: {window.kinds[0].feature.replace('_', ' ')}")
    expect(row).to_contain_text(f"Protocols: {window.protocols[0].feature}")
    row.get_by_title(window.example).click()
    expect(page).to_have_url(re.compile(f"/tx/{window.example}"))


def test_a_changed_token_is_asked_for_in_an_open_tab(page, grimoire):
    first, second = "a-token-for-these-tests", "ein-schlüssel-für-später-鍵"
    page.refused += ["401", "ERR_CONNECTION"]

    def serving(token, port):
        config = load_config(flags={"web.port": port, "web.token": token})
        return served(Grimoire(grimoire.store.path, config=config))

    def enter(token):
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        expect(page.locator(".live")).to_have_text("Live")

    with serving(first, 0) as url:
        page.goto(url)
        enter(first)
    with serving(second, int(url.rpartition(":")[2])):
        expect(page.get_by_role("dialog")).to_contain_text("The token was refused")
        enter(second)


def test_every_view_of_an_empty_store_says_what_to_do_and_fills(browser, serve, grimoire):
    url = serve()
    blocks = list(SimulatedChain(transactions_per_block=20).blocks(2))
    tx_hash = blocks[0]["block"]["transactions"][0]["hash"]
    filled = {"/": "li.row", "/traffic": "canvas", "/health": ".tile", f"/tx/{tx_hash}": "h1.hex"}
    with ExitStack() as opened:
        pages = {path: opened.enter_context(watched_page(browser)) for path in [*filled, "/sql"]}
        for path, page in pages.items():
            page.refused.append("404")  # the chain may be seen before that block is
            page.goto(url + path)
            expect(page.locator("main")).to_contain_text("Run golem ingest FILE")
        grimoire.ingest_records(blocks)
        for path, drawn in filled.items():
            expect(pages[path].locator(drawn).first).to_be_visible()
        expect(pages["/"].get_by_label("Chain").locator("option")).to_have_count(2)
        expect(pages["/sql"].locator("main")).to_contain_text("Nothing has run yet")


def test_a_draft_outlives_other_views_examples_and_back(page, serve):
    page.goto(serve() + "/sql?query=SELECT+1")
    editor = page.get_by_label("Query")
    expect(editor).to_have_value("SELECT 1")
    editor.fill("SELECT 'mine'")
    page.get_by_role("link", name="Health").click()
    page.go_back()
    expect(editor).to_have_value("SELECT 'mine'")
    page.get_by_role("link", name="Traffic").click()
    page.get_by_role("link", name="SQL").click()
    expect(editor).to_have_value("SELECT 'mine'")
    page.get_by_role("button", name="Latest alerts").click()
    expect(editor).to_have_value(re.compile("FROM alerts"))
    page.get_by_role("button", name="SELECT 'mine'").click()
    expect(editor).to_have_value("SELECT 'mine'")


def test_endless_queries_are_cancelled_and_block_nothing(page, serve, monkeypatch):
    started, ended, answer = threading.Semaphore(0), threading.Semaphore(0), console._answer

    def counted(*arguments):
        started.release()
        try:
            return answer(*arguments)
        finally:
            ended.release()

    monkeypatch.setattr(console, "_answer", counted)
    page.goto(serve(sql_seconds=600) + "/sql")
    page.get_by_label("Query").fill(ENDLESS)
    for _ in range(2):
        with page.expect_request("**/api/sql"):
            page.get_by_role("button", name="Run").click()
        assert started.acquire(timeout=100)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".result")).to_contain_text("cancelled")
    assert all(ended.acquire(timeout=100) for _ in range(2))
    page.get_by_label("Query").fill("EXPLAIN SELECT 1")
    page.keyboard.press("Control+Enter")
    assert page.locator(".result pre").inner_text().count("\n") > 3


@pytest.mark.parametrize(("width", "cut"), [(1, "5 rows"), (600_000, "1 MiB")])
def test_a_cut_csv_names_its_limit(page, serve, monkeypatch, width, cut):
    monkeypatch.setattr(console, "RESULT_BYTES", 1 << 20)
    page.goto(serve(csv_rows=5) + "/sql")
    page.get_by_label("Query").fill(f"SELECT repeat('x', {width}) FROM range(9)")
    page.get_by_role("button", name="Download CSV").click()
    expect(page.locator("#toast")).to_contain_text(f"cut at {cut}")


def test_health_lists_the_latest_faults_and_a_damaged_file(page, serve, grimoire, tmp_path):
    records = []
    for chain_id, hole in ((1, 30), (10, 3)):
        blocks = list(SimulatedChain(chain_id=chain_id, transactions_per_block=2).blocks(32))
        records += blocks[:hole] + blocks[hole + 1 :]
    junk = [{"chain_id": 1, "transaction": number} for number in range(30)]
    grimoire.ingest(write_records(tmp_path / "old.jsonl", records + junk))
    grimoire.compact()
    grimoire.ingest(write_records(tmp_path / "new.jsonl", [records[0], {"chain_id": 1}]))
    page.goto(serve() + "/health")
    gaps, rejects = (page.locator("section", has_text=f"Latest {x}") for x in ("gaps", "rejects"))
    expect(gaps.locator("td:first-child")).to_have_text(["Ethereum", re.compile("Optimism|OP")])
    expect(rejects.locator("td").first).to_contain_text("new.jsonl")
    rejects.get_by_role("button", name="Show all 31").click()
    expect(page.locator("main")).to_contain_text("Every file passed")

    page.refused.append("500")
    file = next(path for path in grimoire.store.path.rglob("*.parquet") if "transa" in str(path))
    data = bytearray(file.read_bytes())
    data[100] ^= 1
    file.write_bytes(data)
    page.reload()
    expect(page.locator(".problems")).to_contain_text(file.name)


def test_mistyped_addresses_get_a_page(page, shown, real_grimoire):
    page.refused += ["404", "400"]
    for path, drawn in (("/?utm_source=chat&n=x", "li.row"), ("/traffic/?fbclid=1", "canvas")):
        page.goto(shown + path)
        expect(page.locator(drawn).first).to_be_visible()
    page.goto(shown + "/nowhere")
    expect(page.locator("main")).to_contain_text("no such page")
    page.goto(shown + "/?since=yesterday")
    page.get_by_role("link", name="Clear the filters").click()
    expect(page.locator("li.row")).to_have_count(25)
    page.goto(shown + "/tx/0x" + "ab" * 32)
    expect(page.get_by_role("alert")).to_contain_text("holds no transaction")
    expect(page.get_by_role("alert")).not_to_contain_text(str(real_grimoire.store.path))


def test_a_narrow_screen_keeps_chips_and_the_diagram_whole(page, serve, real):
    top = real.top(1)[0].hash
    real.label(top, "a long label " * 6)
    url = serve()
    page.set_viewport_size({"width": 375, "height": 700})
    views = {"/": ".chip.label", "/traffic": ".chip", "/health": ".tile", "/sql": "details"}
    for path, drawn in {**views, f"/tx/{top}": ".party"}.items():
        page.goto(url + path)
        expect(page.locator(drawn).first).to_be_visible()
        assert fits_the_window(page), path
        heights = page.locator(".chip").evaluate_all("all => all.map(one => one.offsetHeight)")
        assert max(heights, default=0) < 25, path
    assert page.locator(".party").first.bounding_box()["width"] > 100


def test_health_shows_a_gap_that_follow_left_until_it_is_filled(page, serve, tmp_path):
    with closing(Provider(chain(12, 4))) as provider:
        provider.on_call = lying(BLOCK_FAULTS["error 4444"])
        follow(tmp_path, provider, retries=1)
        page.goto(serve() + "/health")
        gaps = page.locator("section", has_text="Latest gaps")
        expect(gaps.locator("tbody tr")).to_have_text(re.compile("105105.*pruned history"))
        provider.on_call = lying({})
        follow(tmp_path, provider)
        expect(gaps).to_have_count(0)
