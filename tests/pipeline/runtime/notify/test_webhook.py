import pytest

from dev.kafka.broker import free_port
from pipeline.core.config import load_config
from pipeline.core.errors import ConfigError
from pipeline.runtime.notify.webhook import PAGE, Webhook
from storage import Alert
from tests.pipeline.stream.support import Receiver, wait_for


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
        server.shutdown()


class ListOutbox:
    def __init__(self, count):
        self.waiting = [(n, Alert(chain_id=1, hash=f"0x{n:064x}")) for n in range(1, count + 1)]

    def outbox(self, *, limit):
        return self.waiting[:limit]

    def acknowledge(self, number):
        self.waiting = [entry for entry in self.waiting if entry[0] > number]


def webhook(url, token=None):
    flags = {"alerts.webhook_url": url, "alerts.webhook_token": token}
    return Webhook.of(load_config(flags=flags).alerts)


def test_alerts_arrive_in_order_with_the_token_and_a_key(receiver):
    outbox = ListOutbox(PAGE + 3)
    expected = [alert.id for _, alert in outbox.waiting]
    webhook(receiver.url, "t0ken").drain(outbox)
    assert [alert["id"] for alert in receiver.alerts] == expected
    assert outbox.waiting == []
    assert receiver.requests[0]["Authorization"] == "Bearer t0ken"
    assert receiver.requests[0]["Idempotency-Key"] == f"{expected[0]}/0"


@pytest.mark.parametrize("status", [302, 404, 500])
def test_an_alert_that_was_not_taken_is_kept_and_sent_later(receiver, status, caplog):
    hook, outbox, receiver.status = webhook(receiver.url), ListOutbox(2), status
    hook.drain(outbox)
    assert (len(receiver.requests), len(outbox.waiting)) == (1, 2)
    assert f"answered {status}" in caplog.text
    receiver.status = 200
    wait_for(lambda: hook.drain(outbox) or not outbox.waiting, "the pause to end")
    assert len(receiver.alerts) == 2


def test_a_failing_webhook_is_left_alone_for_a_while(receiver):
    hook, outbox, receiver.status = webhook(receiver.url), ListOutbox(1), 503
    for _ in range(1000):
        hook.drain(outbox)
    assert 1 <= len(receiver.requests) < 10


def test_the_url_stays_out_of_the_log(caplog):
    webhook(f"http://127.0.0.1:{free_port()}/s3cret").drain(ListOutbox(1))
    assert "Connection refused" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    "url", ["file:///s3cret", "s3cret", "http://me:s3cret@127.0.0.1/", "http://127.0.0.1:s3cret/"]
)
def test_a_wrong_url_is_refused_without_being_shown(url):
    with pytest.raises(ConfigError, match="webhook_url") as refusal:
        webhook(url)
    assert "s3cret" not in str(refusal.value)


def test_without_a_url_there_is_no_webhook():
    assert webhook(None) is None
