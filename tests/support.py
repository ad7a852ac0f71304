"""Helpers for every test folder."""

import gzip
import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"


def unavailable(reason):
    """Skip for want of something outside the project; in CI, fail."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def real_data_folder():
    if not REAL_DATA.is_dir():
        unavailable("the real chain data is not in ../shared/data")
    return REAL_DATA


def read_records(path):
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
