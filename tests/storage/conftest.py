import pytest

from tests.storage.forks import Forks
from tests.storage.rig import Driver, open_store


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "store")


@pytest.fixture
def driver(store):
    with Driver(store) as opened:
        yield opened


@pytest.fixture(params=["warm", "cold"])
def settle(request, driver):
    """Leave the rows so far in the warm log, or move them to the cold tier."""
    return driver.compact if request.param == "cold" else lambda: None


@pytest.fixture(scope="session")
def forks():
    with Forks() as opened:
        yield opened
