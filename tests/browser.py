"""A served store and a headless Chromium, for the page's tests and its benchmark."""

import asyncio
import os
import shutil
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from pipeline.interfaces.web.server import listening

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
