"""The package as users get it, in a clean environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.pipeline.stream.support import blocks, hashes_of, needs_broker, stored_hashes
from tests.support import ROOT, unavailable

pytestmark = needs_broker


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def fetching(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if "NewConnectionError" in done.stderr and done.returncode:
        unavailable("pip cannot reach its package index")
    assert done.returncode == 0, done.stderr


def build(source, folder):
    fetching(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    (wheel,) = folder.glob("*.whl")
    return wheel


def lend_kernels(installed):
    """Spare a minute of compiling. numba takes them only for the same source and version."""
    for package in ("hdc", "storage", "pipeline"):
        for compiled in (ROOT / package).rglob("__pycache__/*.nb[ic]"):
            copy = installed / compiled.relative_to(ROOT)
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(compiled, copy)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build(ROOT, tmp_path_factory.mktemp("wheel"))


def test_the_wheel_runs_the_demo_and_a_worker(wheel, site, tmp_path):
    """Its dependencies are resolved afresh, with no constraints, as a user's are."""
    run(sys.executable, "-m", "venv", tmp_path / "env")
    fetching(tmp_path / "env/bin/python", "-m", "pip", "install", "--no-compile", wheel)
    lend_kernels(next(tmp_path.glob("env/lib/*/site-packages")))
    golem = tmp_path / "env/bin/golem"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    clean = {"cwd": tmp_path, "env": plain}
    assert "rank 1 " in run(golem, "demo", **clean)
    records = blocks(5)
    site.produce(records)
    clean["env"] |= site.variables()
    run(golem, "worker", "--until-idle", 0, **clean)
    assert stored_hashes(site.data_dir) == hashes_of(records)


def test_a_git_url_gives_the_same_files_as_the_checkout(wheel, tmp_path):
    packaged = ("hdc", "storage", "pipeline", "pyproject.toml", "README.md")
    if not (ROOT / ".git").exists() or run("git", "status", "--porcelain", *packaged, cwd=ROOT):
        unavailable("this is not a git checkout with everything committed")
    with (
        zipfile.ZipFile(wheel) as ours,
        zipfile.ZipFile(build(f"git+{ROOT.as_uri()}", tmp_path)) as theirs,
    ):
        assert "pipeline/interfaces/web/static/index.html" in ours.namelist()
        assert {i.filename: i.CRC for i in theirs.infolist()} == {
            i.filename: i.CRC for i in ours.infolist()
        }
