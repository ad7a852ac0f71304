from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from playwright.sync_api import expect

from pipeline import Grimoire
from pipeline.core.config.web import WebConfig
from pipeline.evm.names import short_hex
from pipeline.sources.simulated import SimulatedChain
from tests.browser import served
from tests.pipeline.runtime.monitors import support
from tests.pipeline.runtime.notify.support import Inbox


@pytest.fixture
def theft(grimoire):
    chain = SimulatedChain(transactions_per_block=30, theft=True)
    grimoire.ingest_records(chain.blocks(45, incidents_at=[30]))
    return chain.theft


def test_an_address_opens_from_the_search_box_and_can_be_named(theft, serve, page):
    page.goto(serve())
    page.get_by_role("search").locator("input").fill(theft.thief)
    page.keyboard.press("Enter")
    expect(page.locator("dl div", has_text="Funded by")).to_contain_text(short_hex(theft.funder))
    page.get_by_label("Name", exact=True).fill("<i>Mallory</i>")
    page.keyboard.press("Enter")
    expect(page.locator("p.summary")).to_have_text("<i>Mallory</i>")
    page.get_by_role("button", name="Name it").click()
    expect(page.locator("p.summary")).to_have_count(0)


def test_a_trail_is_drawn_from_left_to_right_both_ways(theft, serve, page):
    def places():
        nodes = [page.locator(f".node a[title='{one}']") for one in (theft.thief, *theft.mules)]
        return [node.bounding_box()["x"] for node in nodes]

    page.goto(f"{serve()}/tx/{theft.hash}")
    page.get_by_role("link", name="Follow the money").click()
    expect(page.locator(".node.rests", has_text=short_hex(theft.mules[-1]))).to_be_visible()
    assert places() == sorted(set(places()))
    page.locator(f".node a[title='{theft.mules[-1]}']").click()
    page.get_by_role("link", name="Trace it back").click()
    expect(page.locator(".edge")).to_have_count(4)
    assert places() == sorted(set(places()))
    page.get_by_label("Hops").select_option("1")
    expect(page.locator(".node.hop_limit")).to_contain_text(short_hex(theft.mules[1]))


def test_a_report_is_shown_and_downloaded(theft, grimoire, serve, page):
    page.goto(f"{serve()}/tx/{theft.hash}")
    page.get_by_role("link", name="Report").click()
    expect(page.locator("section").first).to_contain_text(f"funded by {short_hex(theft.funder)}")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download Markdown").click()
    assert Path(download.value.path()).read_text("utf-8") == grimoire.report(theft.hash).markdown


def test_monitors_show_what_fired_and_health_what_was_delivered(tmp_path, page):
    with closing(Inbox()) as inbox:
        grimoire = support.monitored(tmp_path, {"outflow_usd": 1000}, url=inbox.apprise_url)
        grimoire.ingest_records([support.Chain().block(support.theft(5000))])
    assert len(inbox.taken) == 1
    config = msgspec.structs.replace(grimoire.config, web=WebConfig(port=0))
    with served(Grimoire(config=config)) as url:
        page.goto(url)
        page.get_by_role("link", name="Monitors").click()
        expect(page.locator("tr", has_text="outflow_usd = 1000")).to_contain_text("Our bridge")
        expect(page.locator("tr", has_text="lost $5,000")).to_contain_text("ops: delivered")
        page.get_by_role("link", name="Health").click()
        row = page.locator("section", has_text="Destinations").locator("tbody td")
        expect(row).to_have_text(["ops", "0", "1", "0", "0", "0", ""])
        page.goto("about:blank")
