"""TLS and SASL against the real broker."""

import logging

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.pipeline.stream.support import (
    blocks,
    hashes_of,
    heavy_block,
    needs_broker,
    stored_hashes,
)
from tests.support import write_records

pytestmark = needs_broker


@pytest.fixture
def logins(certificates, secure_ports):
    tls = {"kafka.tls": "true", "kafka.ca_file": certificates / "server.crt"}
    sasl = tls | {
        "kafka.brokers": f"127.0.0.1:{secure_ports['SASL_SSL']}",
        "kafka.username": "golem",
        "kafka.password": "sasl-s3cret",
    }
    return {
        "PLAIN": sasl | {"kafka.sasl_mechanism": "PLAIN"},
        "SCRAM": sasl | {"kafka.sasl_mechanism": "SCRAM-SHA-512"},
        "certificate": tls
        | {
            "kafka.brokers": f"127.0.0.1:{secure_ports['SSL']}",
            "kafka.cert_file": certificates / "client.crt",
            "kafka.key_file": certificates / "client.key",
            "kafka.key_password": "key-s3cret",
        },
    }


@pytest.mark.parametrize("login", ["PLAIN", "SCRAM", "certificate"])
def test_records_pass_and_no_secret_is_logged(site, golem, logins, login, tmp_path, caplog):
    with site.admin() as admin:
        user = UserScramCredentialUpsertion("golem", ScramMechanism.SCRAM_SHA_512, "sasl-s3cret")
        admin.alter_user_scram_credentials([user])
    site.settings |= logins[login]
    records = blocks(2)
    with caplog.at_level(logging.DEBUG):
        path = write_records(tmp_path / "in.jsonl", records)
        assert golem("produce", path, env=site.variables()).exit_code == 0
    log = site.drain("--debug")
    assert stored_hashes(site.data_dir) == hashes_of(records)
    assert "s3cret" not in log + caplog.text


def test_a_login_that_may_only_read_and_write_uses_the_operators_topics(site, golem, logins):
    topics = ResourcePattern(ResourceType.TOPIC, site.prefix, ACLResourcePatternType.PREFIXED)
    rights = [(ACLOperation.READ, topics), (ACLOperation.WRITE, topics)]
    # While the cluster has no ACL, everyone may make any topic.
    rights.append((ACLOperation.DESCRIBE, ResourcePattern(ResourceType.CLUSTER, "kafka-cluster")))
    acls = [ACL("User:golem", "*", may, ACLPermissionType.ALLOW, on) for may, on in rights]
    site.settings |= logins["PLAIN"]
    with site.admin() as admin:
        assert not admin.create_acls(acls)["failed"]
    refused = golem("topics", env=site.variables())
    assert f"{site.topic('shards')} is missing, and this login may not make it" in refused.stderr
    site.make_topics(limit=1 << 20)
    records = [heavy_block(2 << 20)]
    path = write_records(site.folder / "in.jsonl", records)
    assert golem("produce", path, env=site.variables()).exit_code == 0
    site.drain()
    assert stored_hashes(site.data_dir) == hashes_of(records)


@pytest.mark.parametrize(
    ("login", "setting", "value", "cause"),
    [
        ("PLAIN", "password", "wrong-s3cret", "the login and the password"),
        ("PLAIN", "ca_file", "stranger.crt", "certificate"),
        ("PLAIN", "ca_file", "missing.crt", "kafka.ca_file"),
        ("certificate", "key_password", "wrong-s3cret", "GOLEM_KAFKA_KEY_PASSWORD"),
    ],
)
def test_a_wrong_login_names_its_cause(
    site, golem, logins, certificates, login, setting, value, cause
):
    change = {f"kafka.{setting}": certificates / value if setting == "ca_file" else value}
    settings = logins[login] | change | {"kafka.connect_seconds": 5}
    result = golem("topics", env=site.variables(settings))
    assert result.exit_code == 1
    assert cause in result.stderr
    assert "s3cret" not in result.stderr
