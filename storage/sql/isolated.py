"""Running a query in a process of its own, to hold it to a time and a memory limit.

DuckDB's own limits do not reach into a single function call, such as one that builds a huge
string, and a server must outlive any query.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

import msgspec

from storage.read.reader import StoreReader
from storage.sql.definitions import Definition
from storage.sql.sandbox import run
from storage.types import errors
from storage.types.values import Limits, NewRows, Parameters, SqlResult

_POLL_SECONDS = 0.01
_START_SECONDS = 60
# Python, its libraries and the warm rows in flight, on top of the query's own allowance.
_BASE_BYTES = 256 * 2**20


class _Request(msgspec.Struct):
    path: bytes
    encoder_version: int
    shards_in: bytes  # pickled
    query: str
    params: list[Any] | dict[str, Any]
    added: list[Definition]
    limits: Limits
    only: NewRows | None


class _Reply(msgspec.Struct):
    result: SqlResult | None = None
    error: str = ""  # the name of a class in `errors`
    arguments: tuple[str, ...] = ()


def run_isolated(
    store: StoreReader,
    query: str,
    params: Parameters,
    added: list[Definition],
    limits: Limits,
    only: NewRows | None = None,
    cancel: Event | None = None,
) -> SqlResult:
    given = dict(params) if isinstance(params, dict) else list(params)
    text = query.encode(errors="replace").decode()
    opening = bytes(store.path), store.encoder_version, pickle.dumps(store.shards_in)
    request = _Request(*opening, text, given, added, limits, only)
    command = [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with tempfile.TemporaryFile() as asked, tempfile.TemporaryFile() as answered:
        asked.write(msgspec.json.encode(request))
        asked.seek(0)
        with subprocess.Popen(command, stdin=asked, stdout=answered, env=environment) as child:
            try:
                _watch(child, limits, cancel or Event())
            finally:
                child.kill()
        answered.seek(0)
        reply = msgspec.json.decode(answered.read(), type=_Reply)
    if reply.result is not None:
        return reply.result
    failure: type[errors.StorageError] = getattr(errors, reply.error)
    if issubclass(failure, errors.DamageError):
        raise failure(Path(reply.arguments[0]), reply.arguments[1])
    raise failure(*reply.arguments)


def _watch(child: "subprocess.Popen[bytes]", limits: Limits, cancel: Event) -> None:
    while child.poll() is None:
        if limits.memory_bytes and _private_bytes(child.pid) > limits.memory_bytes + _BASE_BYTES:
            raise errors.QueryError(_over_memory(limits))
        if cancel.wait(_POLL_SECONDS):
            raise errors.QueryError("The query was cancelled.")
    if child.returncode == -signal.SIGALRM:
        raise errors.QueryError(f"The query went over its time limit of {limits.seconds:g} s.")
    if child.returncode in (-signal.SIGINT, -signal.SIGTERM):
        raise errors.QueryStoppedError(f"The query's process ended with status {child.returncode}.")
    if child.returncode:
        raise errors.QueryError(f"The query's process ended with status {child.returncode}.")


def _over_memory(limits: Limits) -> str:
    return f"The query went over its memory limit of {(limits.memory_bytes or 0) / 2**20:g} MiB."


def _private_bytes(pid: int) -> int:
    """Measure a process where /proc allows; elsewhere DuckDB's own limit has to do."""
    with suppress(OSError):
        resident, shared = Path(f"/proc/{pid}/statm").read_text().split()[1:3]
        return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")
    return 0


def serve() -> None:
    """Answer one request from standard input. The alarm's default action ends the process."""
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=_Request)
    seconds = request.limits.seconds or 0
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds and seconds + _START_SECONDS)

    def start_clock() -> None:
        signal.setitimer(signal.ITIMER_REAL, seconds)

    try:
        store = StoreReader(
            os.fsdecode(request.path),
            encoder_version=request.encoder_version,
            shards_in=pickle.loads(request.shards_in),
        )
        result = run(
            store,
            request.query,
            request.params,
            request.added,
            request.limits,
            start_clock,
            request.only,
        )
        reply = _Reply(result)
    except errors.StorageError as error:
        arguments = tuple(map(str, error.args))
        if request.limits.memory_bytes and arguments[0].startswith("Out of Memory Error"):
            arguments = (_over_memory(request.limits),)
        reply = _Reply(error=type(error).__name__, arguments=arguments)
    signal.setitimer(signal.ITIMER_REAL, 0)
    sys.stdout.buffer.write(msgspec.json.encode(reply))
