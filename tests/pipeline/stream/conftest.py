"""A real Apache Kafka broker, with plain, TLS and SASL listeners, a policy and ACLs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from dev.kafka.broker import Broker, BrokerError, fetch_jars, free_port
from tests.pipeline.stream.support import Receiver, Site
from tests.support import unavailable


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """Self-signed `server`, `client` and `stranger`; the client's key has a password."""
    if not shutil.which("openssl"):
        unavailable("the broker's TLS listeners need `openssl` on PATH")
    folder = tmp_path_factory.mktemp("certificates")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 2"
    for name in ("server", "client", "stranger"):
        protection = "-passout pass:key-s3cret" if name == "client" else "-nodes"
        names = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        command = f"{request} {protection} {names} -keyout {name}.key -out {name}.crt"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    parts = ((folder / f"server.{kind}").read_text() for kind in ("key", "crt"))
    (folder / "server.pem").write_text("".join(parts))
    return folder


@pytest.fixture(scope="session")
def secure_ports():
    return {"SSL": free_port(), "SASL_SSL": free_port()}


@pytest.fixture(scope="session")
def broker(tmp_path_factory, certificates, secure_ports):
    try:
        jars = fetch_jars()
    except BrokerError as error:
        unavailable(str(error))
    folder = tmp_path_factory.mktemp("kafka")
    if not shutil.which("javac"):
        unavailable("the broker's policy needs `javac` on PATH")
    policy = Path(__file__).with_name("LimitPolicy.java")
    subprocess.run(["javac", "-proc:none", "-cp", jars / "*", "-d", folder, policy], check=True)
    login = "org.apache.kafka.common.security.{}LoginModule required {};"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates / "client.crt",
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login.format(
            "plain.Plain", 'user_golem="sasl-s3cret"'
        ),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login.format("scram.Scram", ""),
        "create.topic.policy.class.name": "LimitPolicy",
        "alter.config.policy.class.name": "LimitPolicy",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
        # After a kill, the broker's new life would wait out its old one's session.
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 5000,
    }
    with (
        (folder / "broker.log").open("w") as log,
        Broker(
            folder, listeners=secure_ports, properties=properties, output=log, classes=folder
        ) as running,
    ):
        yield running
    shutil.rmtree(folder / "data")


@pytest.fixture
def site(broker, tmp_path):
    made = Site(broker, tmp_path)
    yield made
    made.close()


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
        server.shutdown()
