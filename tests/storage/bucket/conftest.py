import pytest

from storage.bucket.publisher import Pace
from tests.storage.bucket.rig import FaultyBucket
from tests.storage.rig import open_store


@pytest.fixture
def host(tmp_path):
    """Open a data directory by name. All share a folder as their bucket, and publish when told."""

    def opened(name, unsent_bytes=10**9, local_bytes=None, **options):
        bucket = FaultyBucket((tmp_path / "bucket").as_uri())
        pace = Pace(3600, unsent_bytes, local_bytes)
        return open_store(tmp_path / name, bucket=bucket, pace=pace, **options)

    return opened
