import pytest

from tests.pipeline.runtime.notify.support import Inbox


@pytest.fixture
def inbox():
    """Makes destinations on loopback."""
    made = []
    yield lambda *status: made.append(Inbox(*status)) or made[-1]
    for each in made:
        each.close()
