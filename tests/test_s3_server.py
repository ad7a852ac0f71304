"""What the tests of the bucket rely on in the S3 server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from obstore.exceptions import AlreadyExistsError, GenericError, PermissionDeniedError

# One server serves them all, so they must share a test process.
pytestmark = pytest.mark.xdist_group("s3")


def test_create_if_absent_has_one_winner(bucket):
    def claim(number):
        try:
            bucket.client().put("owner", b"%d" % number, mode="create")
        except AlreadyExistsError:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(8) as threads:
        winners = list(filter(None, threads.map(claim, range(8))))
    assert winners == [bytes(bucket.client().get("owner").bytes())]


def test_the_read_only_keys_read_and_cannot_write(bucket):
    bucket.client().put("a", b"1")
    reader = bucket.read_only.client()
    with pytest.raises(PermissionDeniedError):
        reader.put("b", b"2")
    with pytest.raises((PermissionDeniedError, GenericError), match="AccessDenied"):
        reader.delete("a")
    assert [found["path"] for found in reader.list().collect()] == ["a"]
    assert reader.get("a").bytes() == b"1"


def test_objects_outlive_a_restart(s3_server, bucket):
    client = bucket.client()
    client.put("a", b"1" * 100_000)
    s3_server.stop(kill=True)
    with pytest.raises(GenericError):
        client.get("a")
    s3_server.start()
    assert client.get("a").bytes() == b"1" * 100_000
