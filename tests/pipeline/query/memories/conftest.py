import shutil

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig


@pytest.fixture(scope="session")
def demo(demo_grimoire):
    """The demo's store, and its planted incidents. Shared: change only `own_demo`."""
    return demo_grimoire, demo_grimoire.incidents


@pytest.fixture
def own_demo(demo, tmp_path):
    """A copy of the demo's store, where the `golem` fixture looks."""
    shutil.copytree(demo[0].store.path, tmp_path / "store")
    return Grimoire(tmp_path / "store", config=GolemConfig())
