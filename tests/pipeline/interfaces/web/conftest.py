from contextlib import ExitStack

import pytest

from pipeline import Grimoire
from pipeline.core.config import load_config
from tests.browser import served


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
