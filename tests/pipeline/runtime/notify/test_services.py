"""The bodies that services get. No request leaves the process."""

import json
import re

import pytest
import requests

from pipeline.core.config import load_config
from pipeline.runtime.notify.message import defused
from pipeline.runtime.notify.targets import target_of
from tests.pipeline.runtime.notify.support import alert

URLS = {
    "slack": "slack://T00000000/B00000000/XXXXXXXXXXXXXXXXXXXXXXXX",
    "discord": f"discord://{'1' * 24}/{'t' * 64}",
    "telegram": "tgram://123456789:abcdefg_hijklmnop/42",
    "pagerduty": "pagerduty://integrationkey@apikey",
}
TEXT_OF = {
    "slack": lambda body: "{title}\n{text}".format(**body["attachments"][0]),
    "discord": lambda body: body["content"],
    "telegram": lambda body: body["text"],
    "pagerduty": lambda body: body["payload"]["summary"],
}
LIMITS = {"slack": 4000, "discord": 2000, "telegram": 4096, "pagerduty": 1024}
THIEF = "0x009b60aab8e64c8f5fe449bd96fa78b1a7fffcc5"
HOSTILE = (
    "@everyone <!channel> <@U1> <@&2> #general [claim](https://evil.example) www.evil.example "
    "<a href='x'>a</a> *b* _c_ `d` ~e~ ||f|| &lt; /start 10.0.0.1 evil。example\n# g\u202e"
)


class Wire(list):
    status, headers, content = 200, (), b"ok"


@pytest.fixture(autouse=True)
def wire(monkeypatch):
    sent = Wire()

    def answer(_session, request, **_):
        sent.append(json.loads(request.body))
        reply = requests.Response()
        reply.status_code, reply._content = sent.status, sent.content
        reply.headers.update(sent.headers)
        return reply

    monkeypatch.setattr(requests.Session, "send", answer)
    return sent


def send(service, raised):
    flags = {"notify.ops.url": URLS[service], "alerts.page_url": "https://golem.test/"}
    return target_of("ops", load_config(flags=flags)).send_alert(raised)


@pytest.mark.parametrize("service", URLS)
def test_a_message_has_all_its_parts(service, wire):
    summary = "Our bridge lost $21.7M (9,500 ETH) to 0x009b60…fffcc5. $31.6M has left it."
    raised = alert(18908080, summary=summary, addresses=(THIEF,))
    assert send(service, raised) is None
    (text,) = map(TEXT_OF[service], wire)
    assert re.sub("</?b>", "", text).splitlines() == [
        "CRITICAL · Our bridge · Ethereum block 18908080",
        summary,
        THIEF,
        f"https://etherscan.io/tx/{raised.hash}",
        f"https://golem.test/tx/{raised.hash}?chain_id=1",
    ]


@pytest.mark.parametrize("service", URLS)
def test_chain_text_cannot_mention_link_or_format(service, wire):
    assert send(service, alert(1, summary=HOSTILE)) is None
    _, summary, *links = TEXT_OF[service](wire[0]).splitlines()
    assert len(links) == 2
    assert not re.search(r"[@<>#*_`~|\u202e]|://|\]\(|evil[.。]|/start|10\.0\.0", summary)
    assert "everyone" in summary


@pytest.mark.parametrize("service", URLS)
def test_a_long_message_fits_and_keeps_its_links(service, wire):
    addresses = tuple(f"0x{n:040x}" for n in range(200))
    assert send(service, alert(1, summary="word " * 2000, addresses=addresses)) is None
    (text,) = map(TEXT_OF[service], wire)
    assert len(text) <= LIMITS[service]
    assert text.endswith("?chain_id=1")
    shown = sum(address in text.splitlines() for address in addresses)
    assert shown
    assert f"and {200 - shown} more" in text


@pytest.mark.parametrize("service", URLS)
def test_a_throttle_is_told_from_a_refusal(service, wire, monkeypatch):
    monkeypatch.setattr("apprise.url.URLBase.throttle", lambda *_, **__: None)
    wire.status = 400
    assert send(service, alert(1)).is_permanent
    wire.status, wire.headers = 429, {"Retry-After": "30"}
    failure = send(service, alert(1))
    assert (failure.is_permanent, failure.wait_seconds) == (False, 30)


@pytest.mark.parametrize(("error", "is_final"), [("not_in_channel", True), ("ratelimited", False)])
def test_slacks_api_refuses_with_a_200(wire, error, is_final):
    wire.content = json.dumps({"ok": False, "error": error}).encode()
    config = load_config(flags={"notify.ops.url": "slack://xoxb-1234-1234-abc124/#ops"})
    failure = target_of("ops", config).send_alert(alert(1))
    assert (failure.problem, failure.is_permanent) == (f"it answered {error}", is_final)


def test_a_withdrawal_resolves_the_page(wire):
    send("pagerduty", alert(1))
    send("pagerduty", alert(1, withdrawn=True, revision=1))
    assert wire[0]["payload"]["severity"] == "critical"
    assert [(body["event_action"], body["dedup_key"]) for body in wire] == [
        ("trigger", alert(1).id),
        ("resolve", alert(1).id),
    ]


def test_plain_sentences_are_left_alone():
    text = "vault_one sent 1,000.5 USDC.e and Punk #7 (at least $3,400) at 12:30: 5 ETH/day. Done."
    assert defused(text) == text
