"""The page in headless Chromium. Any console error fails the test."""

import shutil

import pytest
from playwright.sync_api import expect

from pipeline import Grimoire
from pipeline.sources.simulated import SimulatedChain
from tests.browser import chromium, chromium_path
from tests.support import unavailable

# One browser serves them all.
pytestmark = pytest.mark.xdist_group("browser")

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        unavailable("chromium is not on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    opened = browser.new_page(viewport={"width": 1280, "height": 800})
    opened.set_default_timeout(PATIENCE_MS)
    opened.errors = []
    opened.on("console", lambda said: said.type == "error" and opened.errors.append(said.text))
    opened.on("pageerror", lambda error: opened.errors.append(str(error)))
    yield opened
    errors = list(opened.errors)
    opened.close()
    assert errors == []


@pytest.fixture
def real(real_grimoire, tmp_path):
    shutil.copytree(real_grimoire.store.path, tmp_path / "store")
    return Grimoire(tmp_path / "store")


def row_of(page, tx_hash):
    return page.locator(f"li.row[data-hash='{tx_hash}']")


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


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


def test_an_empty_queue_fills_as_rows_arrive(page, serve, grimoire):
    url = serve()
    for path, told in (("/traffic", "Nothing is"), ("/health", "no store"), ("/", "Nothing is")):
        page.goto(url + path)
        expect(page.locator(".state")).to_contain_text(told)
    grimoire.ingest_records(SimulatedChain(transactions_per_block=20).blocks(2))
    expect(page.locator("li.row").first).to_be_visible()


def test_the_token_is_asked_for_and_a_failure_is_shown(page, serve):
    token = "a-token-for-these-tests"
    page.goto(serve(token=token) + "/tx/0x" + "ab" * 32)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("holds no transaction")
    assert [error[-18:] for error in page.errors] == ["401 (Unauthorized)", "of 404 (Not Found)"]
    page.errors.clear()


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
