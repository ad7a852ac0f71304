"""One Apache Kafka node in KRaft mode, on loopback. Needs only Java 17+ and, once, Maven."""

import base64
import fcntl
import hashlib
import shutil
import socket
import struct
import subprocess
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Self

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / ".cache" / "kafka"
START_SECONDS = 180
# ApiVersions v0: length, API key, version, correlation id, empty client id.
_GREETING = struct.pack(">ihhih", 10, 18, 0, 1, 0)


class BrokerError(Exception):
    """The broker cannot be fetched or started."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def fetch_jars() -> Path:
    """Return the folder of the broker's jars, which Maven fills on first use."""
    if not shutil.which("java"):
        raise BrokerError("Kafka needs Java 17 or later, and `java` is not on PATH")
    pom = HERE / "pom.xml"
    jars = CACHE / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            if not shutil.which("mvn"):
                raise BrokerError("fetching Kafka needs Maven, and `mvn` is not on PATH")
            partial = jars.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            _run(["mvn", "-q", "-B", "-f", str(pom), *goal, f"-DoutputDirectory={partial}"])
            partial.rename(jars)
    return jars


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BrokerError(f"{command[0]} failed: {(done.stdout + done.stderr).strip()[-2000:]}")


class Broker:
    """Keeps its topics in `folder`, so they outlive a restart.

    `listeners` maps further security protocols, such as SASL_SSL, to their ports. `classes` is a
    folder of compiled plug-ins, such as a policy.
    """

    def __init__(
        self,
        folder: Path,
        *,
        port: int | None = None,
        heap: str = "512m",
        listeners: Mapping[str, int] | None = None,
        properties: Mapping[str, object] | None = None,
        output: IO[str] | None = None,
        classes: Path | None = None,
    ) -> None:
        self.folder = folder.resolve()
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._heap = heap
        self._listeners = {"PLAINTEXT": self.port, **(listeners or {})}
        self._properties = properties or {}
        self._output = output
        self._classes = classes
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once the broker answers."""
        self._require_free_port()
        java = self._java()
        settings = self._write_settings()
        if not (self.folder / "data" / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}"]
            _run([*java, *tool, f"--config={settings}"])
        command = [*java, "kafka.Kafka", str(settings)]
        self._process = subprocess.Popen(command, stdout=self._output, stderr=self._output)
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

    def _require_free_port(self) -> None:
        try:
            socket.create_server(("127.0.0.1", self.port)).close()
        except (OSError, OverflowError) as error:
            raise BrokerError(f"cannot listen on {self.address}: {error}") from error

    def _java(self) -> list[str]:
        # The quick compiler and the serial collector leave a small machine's cores to Golem.
        tuning = [f"-Xmx{self._heap}", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        logging = f"-Dlog4j2.configurationFile={HERE / 'log4j2.properties'}"
        paths = filter(None, [fetch_jars() / "*", self._classes])
        return ["java", *tuning, logging, "-cp", ":".join(map(str, paths))]

    def _write_settings(self) -> Path:
        controller = f"127.0.0.1:{free_port()}"
        public = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self._listeners.items())
        protocols = ",".join(f"{name}:{name}" for name in self._listeners)
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "log.dirs": self.folder / "data",
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **self._properties,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "server.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return path

    def _wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self._answers():
            if process.poll() is not None:
                raise BrokerError(f"Kafka ended with status {process.returncode} while starting")
            if time.monotonic() > deadline:
                raise BrokerError(f"Kafka did not answer within {START_SECONDS} s")
            time.sleep(0.1)

    def _answers(self) -> bool:
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=2) as connection:
                connection.sendall(_GREETING)
                return bool(connection.recv(4))
        except OSError:
            return False
