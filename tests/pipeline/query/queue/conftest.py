import shutil

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from tests.pipeline.query.queue.story import Story


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    told = Story()
    told.folder = tmp_path_factory.mktemp("story") / "store"
    Grimoire(told.folder, config=GolemConfig()).ingest_records(told.records)
    return told


@pytest.fixture
def stocked(story, grimoire):
    """The `grimoire` fixture, holding a copy of the story."""
    shutil.copytree(story.folder, grimoire.config.store.data_dir)
    return grimoire
