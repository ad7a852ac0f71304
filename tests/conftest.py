"""Fixtures for every test folder."""

import json
import os
import shutil

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from tests.support import real_data_folder, unavailable

settings.register_profile(
    "golem", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("golem")


def pytest_configure():
    from pipeline.interfaces.cli.process import tune

    tune()
    for name in [name for name in os.environ if name.startswith(("GOLEM_", "BARDO_"))]:
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file on one worker, so that its fixtures are built once. Groups are long: first."""
    items.sort(key=lambda item: not item.get_closest_marker("xdist_group"))
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            name = "real_stream" if "real_stream" in item.fixturenames else item.location[0]
            item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(scope="session", autouse=True)
def _no_first_run():
    """Or whichever command came first would tell of its compiling."""
    from pipeline.runtime.engine.rehearsal import is_first_run

    is_first_run()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real blocks and labels."""
    return real_data_folder()


@pytest.fixture
def grimoire(tmp_path):
    """An empty store with default settings."""
    from pipeline import Grimoire
    from pipeline.core.config import GolemConfig

    return Grimoire(tmp_path / "store", config=GolemConfig())


@pytest.fixture(scope="session")
def real_grimoire(real_data, tmp_path_factory):
    """The real mainnet blocks, then the exploits. Shared: copy the folder before changing it."""
    from pipeline import Grimoire
    from pipeline.core.config import GolemConfig

    shared = Grimoire(tmp_path_factory.mktemp("real") / "store", config=GolemConfig())
    shared.ingest(real_data / "blocks/mainnet.jsonl.gz", real_data / "labelled/exploits.jsonl.gz")
    return shared


@pytest.fixture(scope="session")
def real_stream(real_data, tmp_path_factory):
    """The traced mainnet blocks, sampled rows and exploits, in chain order. Shared."""
    from pipeline import Grimoire
    from pipeline.core.config import GolemConfig
    from tests.support import read_records

    def place(record):
        if "block" in record:
            return int(record["block"]["number"], 16), 0
        told = record["transaction"] | record["receipt"]
        return int(told["blockNumber"], 16), int(told["transactionIndex"], 16)

    names = ("mainnet", "replayed", "sampled", "exploits")
    records = (r for name in names for r in read_records(real_data / f"traced/{name}.jsonl.gz"))
    shared = Grimoire(tmp_path_factory.mktemp("stream") / "store", config=GolemConfig())
    shared.ingest_records(sorted((r for r in records if r["chain_id"] == 1), key=place))
    return shared


@pytest.fixture
def golem(tmp_path):
    """Run the command in this process, on the `grimoire` fixture's store unless told another.

    The result has `exit_code`, `stdout`, `stderr`, and `rows` when `--json` was given.
    """
    from pipeline.interfaces.cli.main import main

    def run(*args, data_dir=tmp_path / "store", **options):
        words = ["--data-dir", str(data_dir), *map(str, args)]
        result = CliRunner().invoke(main, words, catch_exceptions=False, **options)
        if "--json" in args:
            result.rows = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run


@pytest.fixture(scope="session")
def demo_grimoire(tmp_path_factory):
    """The store of `golem demo`, with its `incidents`. Shared, as `real_grimoire` is."""
    from pipeline import Grimoire
    from pipeline.core.config import GolemConfig

    shared = Grimoire(tmp_path_factory.mktemp("demo") / "store", config=GolemConfig())
    shared.incidents = shared.demo()
    return shared


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """A real S3 server on loopback. A test may `stop` and `start` it; its objects stay."""
    from dev.s3.server import S3Server, S3ServerError, find_weed

    try:
        find_weed()
    except S3ServerError as error:
        unavailable(str(error))
    folder = tmp_path_factory.mktemp("s3")
    with (folder / "weed.log").open("w") as log:
        server = S3Server(folder, output=log)
        server.start()
        yield server
        server.stop(kill=True)
    shutil.rmtree(folder / "data")


@pytest.fixture
def bucket(s3_server):
    """An empty bucket with its endpoint, region and keys; `read_only` has a reader's keys."""
    s3_server.start()  # in case the last test left it stopped
    return s3_server.make_bucket()
