"""Fixtures for every test folder."""

import fcntl
import json
import os
import pickle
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
            name = "s3_server" if "s3_server" in item.fixturenames else item.location[0]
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
def filled_once(tmp_path_factory):
    """Give this worker a copy of a store that the first to ask has filled, and what that gave."""
    from pipeline import Grimoire
    from pipeline.core.config import GolemConfig

    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def get(name, fill):
        with (common / f"{name}.filled").open("a+b") as result:
            fcntl.flock(result, fcntl.LOCK_EX)
            if not result.seek(0, os.SEEK_END):
                pickle.dump(fill(Grimoire(common / name, config=GolemConfig())), result)
            result.seek(0)
            copy = shutil.copytree(common / name, tmp_path_factory.mktemp(name) / "store")
            return Grimoire(copy, config=GolemConfig()), pickle.load(result)

    return get


@pytest.fixture(scope="session")
def real_grimoire(real_data, filled_once):
    """The real mainnet blocks, then the exploits. Shared: copy the folder before changing it."""
    files = real_data / "blocks/mainnet.jsonl.gz", real_data / "labelled/exploits.jsonl.gz"
    return filled_once("real", lambda empty: empty.ingest(*files))[0]


@pytest.fixture(scope="session")
def real_stream(real_data, filled_once):
    """The traced mainnet blocks, sampled rows and exploits, in chain order. Shared."""
    from tests.support import read_records

    def place(record):
        if "block" in record:
            return int(record["block"]["number"], 16), 0
        told = record["transaction"] | record["receipt"]
        return int(told["blockNumber"], 16), int(told["transactionIndex"], 16)

    names = ("mainnet", "replayed", "sampled", "exploits")
    records = (r for name in names for r in read_records(real_data / f"traced/{name}.jsonl.gz"))
    mainnet = (record for record in records if record["chain_id"] == 1)
    return filled_once("stream", lambda empty: empty.ingest_records(sorted(mainnet, key=place)))[0]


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
def demo_grimoire(filled_once):
    """The store of `golem demo`, with its `incidents`. Shared, as `real_grimoire` is."""
    shared, incidents = filled_once("demo", lambda empty: empty.demo())
    shared.incidents = incidents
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
