"""One SeaweedFS process that serves S3, on loopback."""

import fcntl
import json
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import IO, Self

from obstore.exceptions import BaseError
from obstore.store import S3Store
from pyarrow.fs import S3FileSystem

VERSION = "4.18"
CACHE = Path(__file__).resolve().parents[2] / ".cache"
START_SECONDS = 120
# They guard nothing: the server is for tests and trials on this machine.
_WRITER = ("golem", "golem-s3cret")
_READER = ("golem-reader", "reader-s3cret")
_SERVICES = ("master", "volume", "filer", "s3")


class S3ServerError(Exception):
    """The server cannot be fetched or started."""


@dataclass(frozen=True)
class Bucket:
    """All that a client needs, so that none looks for keys or a region elsewhere."""

    name: str
    endpoint: str
    region: str = "us-east-1"
    access_key_id: str = _WRITER[0]
    secret_access_key: str = _WRITER[1]

    @property
    def url(self) -> str:
        return f"s3://{self.name}"

    @property
    def read_only(self) -> Self:
        """The same bucket, with keys that may only read and list."""
        return replace(self, access_key_id=_READER[0], secret_access_key=_READER[1])

    @property
    def variables(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": self.region,
            "AWS_ACCESS_KEY_ID": self.access_key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret_access_key,
        }

    def client(self) -> S3Store:
        """Give a client that tries each request once."""
        return S3Store(
            self.name,
            endpoint=self.endpoint,
            region=self.region,
            access_key_id=self.access_key_id,
            secret_access_key=self.secret_access_key,
            client_options={"allow_http": True, "timeout": timedelta(seconds=30)},
            retry_config={"max_retries": 0},
        )


def find_weed(*, fetch: bool = False) -> str:
    """Give SeaweedFS's program. With `fetch`, micromamba installs it if it is missing."""
    prefix = CACHE / f"seaweedfs-{VERSION}"
    cached = prefix / "bin" / "weed"
    if found := shutil.which(cached) or shutil.which("weed"):
        return found
    if not fetch:
        raise S3ServerError("SeaweedFS's `weed` is not on PATH; run `python -m dev.s3 --fetch`")
    if not shutil.which("micromamba"):
        raise S3ServerError("fetching SeaweedFS needs `micromamba` on PATH")
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "seaweedfs.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not cached.exists():
            create = ["micromamba", "create", "--quiet", "--yes", f"--prefix={prefix}"]
            command = [*create, "--channel=conda-forge", f"seaweedfs={VERSION}"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                raise S3ServerError(f"micromamba failed: {(done.stdout + done.stderr)[-2000:]}")
    return str(cached)


class S3Server:
    """Keeps its buckets in `folder` and its ports, so both outlive a `stop` and a `start`."""

    def __init__(self, folder: Path, *, port: int | None = None, output: IO[str] | None = None):
        self.folder = folder.resolve()
        names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
        self._ports = dict(zip(names, _free_ports(len(names)), strict=True))
        self.port = self._ports["s3.port"] = port or self._ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self._output = output
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once the server takes and gives objects. One that runs is left as it is."""
        if self._process:
            return
        try:
            socket.create_server(("127.0.0.1", self.port)).close()
        except (OSError, OverflowError) as error:
            raise S3ServerError(f"cannot listen on 127.0.0.1:{self.port}: {error}") from error
        command = self._command()
        # With no environment, it cannot take up the user's own AWS keys.
        self._process = subprocess.Popen(
            command, cwd=self.folder, env={}, stdout=self._output, stderr=self._output
        )
        try:
            self._wait_until_ready(self._process)
        except BaseException:
            self.stop(kill=True)
            raise

    def stop(self, *, kill: bool = False) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        if not kill:
            process.terminate()
        try:
            process.wait(0 if kill else 60)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def wait(self) -> int:
        return self._process.wait() if self._process else 0

    def make_bucket(self, name: str | None = None) -> Bucket:
        """Make a bucket if it is missing; without a name, a new one."""
        bucket = Bucket(name or f"b{uuid.uuid4().hex[:12]}", self.endpoint)
        S3FileSystem(
            access_key=bucket.access_key_id,
            secret_key=bucket.secret_access_key,
            region=bucket.region,
            endpoint_override=bucket.endpoint,
            allow_bucket_creation=True,
        ).create_dir(bucket.name)
        return bucket

    def _command(self) -> list[str]:
        rights = {_WRITER: ["Admin", "Read", "List", "Write"], _READER: ["Read", "List"]}
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": may}
            for (key, secret), may in rights.items()
        ]
        (self.folder / "data").mkdir(parents=True, exist_ok=True)
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        flags = {
            "dir": "data",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            **self._ports,
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 2000,  # each bucket takes several
            "volume.minFreeSpace": "100MiB",
            "volume.preStopSeconds": 0,
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
        }
        return [find_weed(), "server", "-s3", *(f"-{key}={value}" for key, value in flags.items())]

    def _wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while error := self._probe():
            if process.poll() is not None:
                raise S3ServerError(f"weed ended with status {process.returncode} while starting")
            if time.monotonic() > deadline:
                raise S3ServerError(f"weed did not answer within {START_SECONDS} s: {error}")
            time.sleep(0.1)

    def _probe(self) -> Exception | None:
        try:
            socket.create_connection(("127.0.0.1", self.port), timeout=2).close()
            # For its first 15 s, SeaweedFS makes room for one new bucket and keeps others waiting.
            for name in ("probe-1", "probe-2"):
                client = self.make_bucket(name).client()
                client.put("probe", b"ready")
                client.get("probe").bytes()
        except (OSError, BaseError) as error:
            return error
        return None


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = [
            held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]
