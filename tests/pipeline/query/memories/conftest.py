import shutil

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's store, and its planted incidents. Shared: change only `own_demo`."""
    shared = Grimoire(tmp_path_factory.mktemp("demo") / "store", config=GolemConfig())
    return shared, shared.demo()


@pytest.fixture
def own_demo(demo, tmp_path):
    """A copy of the demo's store, where the `golem` fixture looks."""
    shutil.copytree(demo[0].store.path, tmp_path / "store")
    return Grimoire(tmp_path / "store", config=GolemConfig())
