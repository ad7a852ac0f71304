"""Health's lag, as a real worker measures it. It is here to share the broker."""

from playwright.sync_api import expect

from pipeline import Grimoire
from pipeline.core.config import load_config
from tests.browser import chromium, chromium_path, served, watched_page
from tests.pipeline.stream.support import blocks, needs_broker, wait_for, worker_after
from tests.support import unavailable

pytestmark = needs_broker

HELD_UP = """
    import os, time
    from storage import ShardWriter

    commit = ShardWriter.commit

    def commit_when_told(*arguments, **options):
        while not os.path.exists("go"):
            time.sleep(0.05)
        return commit(*arguments, **options)

    ShardWriter.commit = commit_when_told
"""


def test_the_lag_of_a_worker_that_is_held_up_shows_and_drains(site):
    if not chromium_path():
        unavailable("chromium is not on PATH")
    site.produce(blocks(1))
    worker = site.start(command=worker_after(HELD_UP))
    grimoire = Grimoire(site.data_dir, config=load_config(flags={"web.port": 0}))
    with served(grimoire) as url, chromium() as browser, watched_page(browser) as page:
        page.goto(url + "/health")
        lag = page.locator(".tile", has_text="Lag").locator("strong")
        worker.wait_for_log("is open")
        wait_for(lambda: site.committed("events") == 1, "the block to be passed on")

        def shows_what_waits():
            # The topic also has a message with no rows, which may be done or wait with the block.
            waiting = len(site.messages("shards")) - site.committed("shards")
            return waiting > 0 and lag.inner_text() == str(waiting)

        wait_for(shows_what_waits, "the broker's lag on the page")
        expect(page.locator("main")).to_contain_text(site.topic("shards"))
        (site.folder / "go").touch()
        expect(lag).to_have_text("0")
