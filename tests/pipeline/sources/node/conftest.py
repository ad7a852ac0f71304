import pytest

from tests.pipeline.sources.exporters import chain
from tests.pipeline.sources.node.provider import Provider


@pytest.fixture
def provider():
    """Serves blocks 100 to 111."""
    server = Provider(chain(12, 4))
    yield server
    server.close()
