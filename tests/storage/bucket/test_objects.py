import socket

import pytest

from dev.s3.server import Bucket as Credentials
from storage.bucket.objects import Bucket, MissingObjectError
from storage.types.errors import BucketDamageError, BucketRefusedError, BucketUnavailableError


def client(bucket, prefix="golem", **changed):
    options = {
        "endpoint": bucket.endpoint,
        "region": bucket.region,
        "access_key_id": bucket.access_key_id,
        "secret_access_key": bucket.secret_access_key,
    }
    return Bucket(f"{bucket.url}/{prefix}", **options | changed)


@pytest.fixture(params=["file", "s3"])
def objects(request, tmp_path):
    if request.param == "file":
        return Bucket((tmp_path / "a bucket").as_uri())
    return client(request.getfixturevalue("bucket"))


def test_objects_are_written_listed_read_and_deleted(objects):
    assert objects.sizes("a") == {}
    objects.put("a/chain_id=1/b", memoryview(b"0123456789"))
    objects.put("ab", b"beside it")
    assert objects.sizes("a") == {"a/chain_id=1/b": 10}
    assert objects.read("a/chain_id=1/b", 2, 5) == b"234"
    with pytest.raises(BucketDamageError, match="cut short"):
        objects.read("a/chain_id=1/b", 12, 15)
    objects.delete(["a/chain_id=1/b", "a/never there"])
    with pytest.raises(MissingObjectError):
        objects.get("a/chain_id=1/b")


def test_the_first_to_create_wins_and_may_ask_again(objects):
    objects.require_create_if_absent("a")
    assert [objects.create("a/b", data) for data in (b"1", b"2", b"1")] == [True, False, True]
    assert objects.sizes("a") == {"a/b": 1}


def test_refusals_name_the_remedy_and_no_key(bucket):
    wrong = client(bucket, access_key_id="AKIAWRONG", secret_access_key="hunter2")
    for attempt in (
        lambda: wrong.get("a"),
        lambda: wrong.sizes("a"),
        lambda: client(bucket.read_only).create("a", b"1"),
        lambda: client(bucket.read_only).delete(["a"]),
    ):
        with pytest.raises(BucketRefusedError, match="Check the keys") as caught:
            attempt()
        assert not any(key in str(caught.value) for key in ("AKIAWRONG", "hunter2"))


def test_a_missing_bucket_is_not_an_empty_one(bucket):
    with pytest.raises(BucketRefusedError, match="no such bucket"):
        client(Credentials("never-made", bucket.endpoint)).get("a")


def test_a_server_that_never_answers_is_waited_for_once(monkeypatch):
    monkeypatch.setattr("storage.bucket.objects._QUICK_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoint = f"http://127.0.0.1:{server.getsockname()[1]}"
        silent = client(Credentials("name", endpoint))
        with pytest.raises(BucketUnavailableError, match="does not answer in time"):
            silent.get("a")
    with pytest.raises(BucketUnavailableError, match="does not answer in time"):
        silent.sizes("a")  # asking would have found the port closed


def test_a_stopped_server_is_unavailable(bucket, s3_server):
    s3_server.stop(kill=True)
    with pytest.raises(BucketUnavailableError, match=bucket.url):
        client(bucket).get("a")
