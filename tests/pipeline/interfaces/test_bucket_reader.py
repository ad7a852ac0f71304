"""Every reader, from an empty folder with read-only keys, on the real S3 server."""

import asyncio
import json
import shutil
from contextlib import closing
from urllib.request import urlopen

import duckdb
import mcp
from obstore.fsspec import FsspecStore

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.interfaces.mcp.server import build_server
from pipeline.interfaces.tools.toolbox import Toolbox
from pipeline.runtime.engine.stores import open_store
from pipeline.runtime.extensions.host import Host
from tests.browser import served
from tests.storage.rig import block

COUNTS = "SELECT standard, count(*) AS n FROM transfers GROUP BY ALL ORDER BY ALL"


def test_a_reader_with_only_keys_gets_the_owners_answers(
    real_grimoire, bucket, golem, tmp_path, monkeypatch
):
    def run(folder, *words):
        result = golem(*words, data_dir=tmp_path / folder)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    shutil.copytree(real_grimoire.store.path, tmp_path / "owner")
    run("owner", "compact")
    best = real_grimoire.top(1)[0]
    commands = [
        ("top", "--json"),
        ("explain", best.hash, "--json"),
        ("similar", best.hash, "--json"),
        ("find", "swap", "--json"),
        ("address", best.from_address, "--json"),
        ("trail", best.hash, "--json"),
        ("sql", COUNTS, "--json"),
    ]
    expected = [run("owner", *words) for words in commands]

    for name, value in (bucket.variables | {"GOLEM_STORE_BUCKET": f"{bucket.url}/golem"}).items():
        monkeypatch.setenv(name, value)
    run("owner", "compact")
    shutil.rmtree(tmp_path / "owner")
    for name, value in bucket.read_only.variables.items():
        monkeypatch.setenv(name, value)
    assert [run("reader", *words) for words in commands] == expected
    assert best.hash in run("reader", "report", best.hash)
    assert not list((tmp_path / "reader").rglob("*.parquet"))
    small = {"data_dir": tmp_path / "small", "env": {"GOLEM_STORE_CACHE_MB": "1"}}
    said = [golem(verb, best.hash, **small) for verb in ("similar", "explain", "report")]
    assert [(s.exit_code, "store.cache_mb" in s.stderr) for s in said] == [(1, 1), (0, 1), (0, 1)]
    assert "is close" not in said[1].stdout
    assert "They were not searched for." in said[2].stdout
    assert sum(each.stat().st_size for each in (tmp_path / "small/cache").iterdir()) <= 10**6

    page = Grimoire(tmp_path / "page", config=load_config(flags={"web.port": 0}))
    with served(page) as url, urlopen(f"{url}/api/status") as answer:
        assert json.load(answer)["transactions"] == real_grimoire.status().transactions

    async def ask(host):
        async with mcp.Client(build_server(host), raise_exceptions=True) as client:
            return (await client.call_tool("sql", {"query": COUNTS})).structured_content["rows"]

    config = load_config(flags={"store.data_dir": tmp_path / "mcp", "mcp.sql_seconds": 120})
    with closing(Host(config, open_store(config), Toolbox, strict=True)) as host:
        assert asyncio.run(ask(host)) == list(map(json.loads, expected[-1].splitlines()))

    # DuckDB's own httpfs is fetched from the internet, so the objects come through fsspec,
    # whose files cannot be shared between threads.
    settings = {"autoload_known_extensions": False, "threads": 1, "async_threads": 0}
    with duckdb.connect(config=settings) as stock:
        stock.register_filesystem(FsspecStore("s3", client_options={"allow_http": True}))
        stock.execute(bytes(bucket.client().get("golem/views.sql").bytes()).decode())
        counts = [tuple(json.loads(line).values()) for line in expected[-1].splitlines()]
        assert stock.execute(COUNTS).fetchall() == counts


def test_repair_takes_no_file_that_has_left_the_disk_for_damage(golem, tmp_path):
    (path := tmp_path / "blocks.jsonl").write_text(json.dumps(block(1)))
    lean = {"GOLEM_STORE_BUCKET": (tmp_path / "bucket").as_uri(), "GOLEM_STORE_LOCAL_MB": "0"}
    for words in (("ingest", path), ("compact",)):
        assert golem(*words, env=lean).exit_code == 0
    assert max(each.stat().st_size for each in (tmp_path / "store").rglob("*.parquet")) < 200
    assert "only in a bucket" in golem("repair").stderr
    assert golem("repair", env=lean).exit_code == 0
    assert not (tmp_path / "store" / "set-aside").exists()
    assert len(golem("sql", "FROM transactions", "--json", env=lean).rows) == 2
