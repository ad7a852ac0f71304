"""A served store and a headless Chromium, for the page's tests and its benchmark."""

import asyncio
import os
import shutil
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from pipeline.interfaces.web.server import listening

PATIENCE_MS = int(os.environ.get("PATIENCE_MS", "120000"))  # lower it to see a failure sooner
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def chromium_path():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_OFFLINE)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser):
    """Open a page. An error in its console fails the test, unless it is a request in `refused`."""
    expect.set_options(timeout=PATIENCE_MS)
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(PATIENCE_MS)
    page.refused = []
    page.on("console", lambda said: said.type == "error" and errors.append(said.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    try:
        yield page
        assert [text for text in errors if not any(part in text for part in page.refused)] == []
    finally:
        page.close()


def row_of(page, tx_hash):
    return page.locator(f"li.row[data-hash='{tx_hash}']")


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@contextmanager
def served(grimoire):
    """Serve on a thread; give the URL without its last slash."""
    url, stop = Future(), Future()

    async def run():
        try:
            async with listening(grimoire) as address:
                url.set_result(address.rstrip("/"))
                await asyncio.wrap_future(stop)
        except Exception as error:
            url.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=[run()])
    thread.start()
    try:
        yield url.result()
    finally:
        stop.set_result(None)
        thread.join()
