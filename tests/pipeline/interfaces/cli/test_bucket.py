"""The commands with a bucket, on the real S3 server."""

import json
import shutil

import pytest

from pipeline.runtime.engine import stores
from tests.storage.bucket.rig import FaultyBucket
from tests.storage.rig import block

ROWS = "SELECT hash, score FROM transactions ORDER BY block_number, hash"


def test_ingest_outlives_a_refusing_bucket_and_a_lost_disk(golem, bucket, tmp_path, monkeypatch):
    files = [tmp_path / f"{n}.jsonl" for n in range(4)]
    for n, path in enumerate(files):
        path.write_text("\n".join(json.dumps(block(5 * n + k, logs=k)) for k in range(5)))
    golem("ingest", *files, data_dir=tmp_path / "unbroken")
    wanted = golem("sql", ROWS, "--json", data_dir=tmp_path / "unbroken").rows
    golem("ingest", files[0])
    for name, value in (bucket.variables | {"GOLEM_STORE_BUCKET": f"{bucket.url}/golem"}).items():
        monkeypatch.setenv(name, value)
    assert "the bucket holds no store" in golem("verify").stdout
    assert golem("compact").exit_code == 0
    assert golem("verify").exit_code == 0

    wrong = {"AWS_ACCESS_KEY_ID": "AKIAWRONG", "AWS_SECRET_ACCESS_KEY": "hunter2"}
    said = [golem(*words, env=wrong) for words in (["ingest", files[1]], ["status"], ["verify"])]
    assert [each.exit_code for each in said] == [0, 0, 1]
    assert "behind this disk by 10 transactions" in said[1].stdout
    assert all("Check the keys" in " ".join(each.output.split()) for each in said)
    kept = (tmp_path / "store/shards/000/receipt.json").read_text()
    assert not any(
        key in text for key in wrong.values() for text in [kept, *(s.output for s in said)]
    )

    golem("ingest", files[2])
    [status] = golem("status", "--json").rows
    assert (status["bucket"]["unsent_transactions"], status["bucket"]["problem"]) == (0, None)
    index = {path.name for path in tmp_path.glob("store/shards/000/index/*/*.usearch")}
    shutil.rmtree(tmp_path / "store")
    assert golem("ingest", *files[2:]).exit_code == 0
    assert golem("sql", ROWS, "--json").rows == wanted
    assert (
        index
        == {path.name for path in tmp_path.glob("store/shards/000/index/*/*.usearch")}
        != set()
    )
    assert golem("verify").exit_code == 0


@pytest.mark.parametrize("url", ["s3://bucket/golem", "gs://bucket", "https://key:hunter2@host/x"])
def test_a_url_is_no_data_directory(golem, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    result = golem("demo", data_dir=url)
    assert result.exit_code != 0
    assert "store.bucket" in result.stderr
    assert "hunter2" not in result.output
    assert not list(tmp_path.iterdir())


def test_commands_tell_of_a_wrong_prefix_a_taken_one_and_an_outage(golem, tmp_path, monkeypatch):
    monkeypatch.setenv("GOLEM_STORE_BUCKET", url := (tmp_path / "bucket").as_uri())
    monkeypatch.setenv("GOLEM_STORE_SHARDS", "2")
    monkeypatch.setenv("GOLEM_STORE_SPREAD", "2")
    monkeypatch.setenv("GOLEM_STORE_LOCAL_MB", "0")
    monkeypatch.setenv("COLUMNS", "300")
    assert all(url in golem(verb).output for verb in ("status", "top", "verify"))
    for folder, heights in (("store", (2, 4)), ("other", (3,))):
        (path := tmp_path / "in.jsonl").write_text("\n".join(json.dumps(block(n)) for n in heights))
        golem("ingest", path, data_dir=tmp_path / folder)
    assert golem("status", "--json", data_dir=tmp_path / "reader").rows[0]["transactions"] == 6
    typo = golem("status", data_dir=tmp_path / "reader", env={"GOLEM_STORE_BUCKET": f"{url}2"})
    assert f"{url}2 holds no store" in typo.stdout

    golem("backup", backup := tmp_path / "backup")
    assert "name a new prefix" in golem("restore", backup, data_dir=tmp_path / "back").stderr
    assert not (tmp_path / "back").exists()
    anew = {"env": {"GOLEM_STORE_BUCKET": f"{url}3"}}
    golem("restore", backup, data_dir=tmp_path / "back", **anew)
    assert len(golem("sql", ROWS, "--json", data_dir=tmp_path / "empty", **anew).rows) == 6

    monkeypatch.setattr(stores, "Bucket", FaultyBucket)
    monkeypatch.setattr(FaultyBucket, "fails", lambda *_: True)
    said = golem("status").stdout
    assert "4 transactions, 2 whole blocks" in said
    assert (
        "gaps are unknown, and all figures lack whatever other hosts added to shards 0, 1" in said
    )
    assert "it is down" in said
    assert "not ingested" not in said
    assert golem("status", data_dir=tmp_path / "reader").exit_code == 1
