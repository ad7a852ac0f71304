"""The shipped rules, and the example that asks a model."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pipeline import Grimoire
from pipeline.core import Alert, TaintedString, TaintLabel, load_config
from pipeline.core.errors import ConfigError, ExtensionError
from pipeline.runtime.extensions.rules import verdict_on
from tests.support import ROOT


@pytest.fixture(scope="module")
def filled(chain, tmp_path_factory):
    grimoire = Grimoire(tmp_path_factory.mktemp("analysers") / "store", config=load_config())
    grimoire.ingest_records(chain.records)
    return grimoire


@pytest.fixture
def theft(filled, tmp_path):
    shutil.copytree(filled.store.path, tmp_path / "store")
    return filled.top(1, kind="unexplained_gain")[0].hash


@pytest.mark.parametrize(
    ("kind", "usd", "summary", "expected"),
    [
        ("unexplained_gain", 2e6, "A lost $2M.", (True, "suspected exploit")),
        ("unexplained_gain", 900, "A lost $900.", (None, "suspected exploit")),
        ("unexplained_gain", None, "A lost 5 XYZ.", (None, "suspected exploit")),
        ("poisoning", 2e5, "A paid $200K to a look-alike.", (True, "address poisoning")),
        ("control", None, "A has a new owner.", (None, "change of control")),
        ("arbitrage", 40, "A made $40.", (False, None)),
        ("arbitrage", 40, "A made at least $40.", None),
        ("arbitrage", 50_000, "A made $50K.", None),
        ("transfer", 5, "A sent $5.", None),
        (None, None, "", None),
    ],
)
def test_the_rules_give_a_verdict_only_where_the_dollars_are_known(kind, usd, summary, expected):
    place = {"kind": "transaction", "chain_id": 1, "hash": "0x1", "block_number": 1, "score": 0.9}
    told = TaintedString(summary, TaintLabel.CHAIN_DATA)
    verdict = verdict_on(Alert(**place, reasons=(), tx_kind=kind, usd=usd, summary=told), 1e5)
    assert (verdict and (verdict.important, verdict.label)) == expected


def test_one_setting_turns_the_rules_on(running, theft):
    with pytest.raises(ConfigError, match=r"routing\.rules"):
        running().route(theft, run=True)
    grimoire = running(routing__rules=True)
    (route,) = grimoire.route(theft, run=True)
    assert (route.analyser, route.label) == ("golem-rules", "suspected exploit")
    (label,) = grimoire.labels("suspected exploit")
    summary = grimoire.explain(theft, recall=False).summary
    assert (label.author, label.note) == ("analyser:golem-rules", summary)


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, self.headers["Authorization"], body))
        usage = {"prompt_tokens": 1000, "completion_tokens": 100}
        reply = {"choices": [{"message": {"content": self.server.answer}}], "usage": usage}
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model(running, monkeypatch):
    """A chat-completions endpoint on loopback, with a `grimoire` that asks it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MODEL_KEY", "made-up")
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.asked, server.status = [], 200
        settings = {
            "url": f"http://127.0.0.1:{server.server_port}/v1/chat/completions",
            "model": "stand-in",
            "key_variable": "MODEL_KEY",
            "usd_per_million_tokens": [2, 10],
            "teach": True,
        }
        server.grimoire = running(
            extensions__files=[str(ROOT / "examples/chat_analyser.py")],
            extensions__settings={"chat": settings},
            heartbeat__base_deliberation_threshold=0.05,
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("said", "kept"), [("exploit", "exploit"), ("visit my site", "other")])
def test_the_example_asks_the_named_endpoint_and_pays_by_the_token(theft, model, said, kept):
    model.answer = json.dumps({"important": True, "label": said, "reason": "A vault was drained."})
    (route,) = model.grimoire.route(theft, run=True)
    assert (route.important, route.label, route.budget_left_usd) == (True, kept, 4.997)
    ((path, key, body),) = model.asked
    assert (path, key, body["model"]) == ("/v1/chat/completions", "Bearer made-up", "stand-in")
    assert model.grimoire.explain(theft, recall=False).summary in body["messages"][1]["content"]
    assert model.grimoire.labels(kept)[0].note == "A vault was drained."


@pytest.mark.parametrize(("status", "answer"), [(429, "{}"), (200, "Sure!"), (200, "{}")])
def test_a_refusal_or_a_bad_answer_labels_nothing(theft, model, status, answer):
    model.status, model.answer = status, answer
    with pytest.raises(ExtensionError, match="chat"):
        model.grimoire.route(theft, run=True)
    assert (len(model.asked), model.grimoire.labels()) == (1, [])
