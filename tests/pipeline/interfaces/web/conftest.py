import shutil
from contextlib import ExitStack

import pytest

from pipeline import Grimoire
from pipeline.core.config import load_config
from tests.browser import chromium, chromium_path, served, watched_page
from tests.support import unavailable


@pytest.fixture
def serve(tmp_path):
    """Serve a store with some `[web]` settings; give its URL."""
    with ExitStack() as servers:

        def start(data_dir=tmp_path / "store", **settings):
            flags = {f"web.{key}": value for key, value in {"port": 0, **settings}.items()}
            return servers.enter_context(
                served(Grimoire(data_dir, config=load_config(flags=flags)))
            )

        yield start


# Playwright keeps an event loop running on this thread, which other folders' tests cannot have.
@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        unavailable("chromium is not on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture
def real(real_grimoire, tmp_path):
    """A copy of the real store, for a test that changes it."""
    shutil.copytree(real_grimoire.store.path, tmp_path / "store")
    return Grimoire(tmp_path / "store")


@pytest.fixture
def shown(real_grimoire, serve):
    """The URL of the shared real store, for a test that only looks."""
    return serve(real_grimoire.store.path)
