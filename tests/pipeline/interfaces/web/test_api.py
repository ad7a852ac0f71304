import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import msgspec
import pytest

from pipeline.core.errors import ConfigError, UnavailableError
from pipeline.interfaces.web.api import ROUTES
from pipeline.sources.simulated import SimulatedChain
from tests.support import ROOT

HASH = "0x" + "ab" * 32
TOKEN = "a-token-for-these-tests"


def ask(url, method, path, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if body is not None:
        headers.setdefault("Content-Type", "application/json")
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    if response.headers.get_content_type() == "application/json":
        response.json = json.loads(response.text)
    return response


def test_the_routes_answer_as_the_verbs_do(serve, grimoire):
    chain = SimulatedChain(transactions_per_block=30)
    stored = grimoire.ingest_records(chain.blocks(20, incidents_at=[18]))
    url, incident = serve(), chain.incidents[0].hash

    def get(path):
        return ask(url, "GET", f"/api/{path}").json

    assert [row["hash"] for row in get("queue?n=3")] == [row.hash for row in grimoire.top(3)]
    assert get(f"transactions/{incident}") == json.loads(
        msgspec.json.encode(grimoire.explain(incident))
    )
    assert len(get(f"transactions/{incident}/similar?k=2")) == 2
    assert [bucket["seconds"] for bucket in get("traffic")] == [60] * 4
    assert sum(bucket["transactions"] for bucket in get("traffic")) == stored.new
    assert len(get("traffic?since=1m")) == 2
    assert get("status")["transactions"] == get("chains")[0]["transactions"] == stored.new
    assert ask(url, "POST", "/api/labels", {"hash": incident, "label": "theft"}).status == 200
    assert [label["label"] for label in get("labels")] == ["theft"]
    assert ask(url, "DELETE", f"/api/labels/{incident}?label=theft").status == 200
    assert grimoire.labels() == []


def test_an_empty_store_gives_empty_answers(serve, tmp_path):
    url = serve()
    for name in ("queue", "labels", "traffic", "drift", "regimes", "chains"):
        assert ask(url, "GET", f"/api/{name}").json == []
    assert ask(url, "GET", f"/api/transactions/{HASH}").status == 404
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("method", "path", "body", "named"),
    [
        ("GET", "/api/queue?n=many", None, "`n`"),
        ("GET", "/api/queue?n=100000", None, "`n`"),
        ("GET", "/api/queue?n=1&n=2", None, "`n`"),
        ("GET", "/api/queue?since=yesterday", None, "`since`"),
        ("GET", "/api/queue?touching=0x12", None, "`touching`"),
        ("GET", "/api/queue?after=nonsense", None, "cursor"),
        ("GET", "/api/queue?chain=1", None, "`chain`"),
        ("GET", "/api/transactions/0x12", None, "`hash`"),
        ("POST", "/api/labels", {"hash": HASH}, "`label`"),
        ("POST", "/api/labels", {"hash": HASH, "label": "x", "mute": "yes"}, "`mute`"),
        ("POST", "/api/sql", "{", "truncated"),
        ("POST", "/api/sql", {"query": "SELECT nope"}, "nope"),
    ],
)
def test_a_bad_parameter_is_a_400_that_names_it(serve, method, path, body, named):
    response = ask(serve(), method, path, body)
    assert response.status == 400
    assert named in response.json["error"]


def test_bodies_must_be_small_json(serve):
    url = serve()
    assert ask(url, "POST", "/api/sql", {"query": " " * 300_000}).status == 413
    assert (
        ask(url, "POST", "/api/sql", {"query": "SELECT 1"}, Content_Type="text/plain").status == 415
    )


def test_sql_has_row_and_time_limits_and_touches_no_file(serve, tmp_path):
    url = serve(sql_rows=3, csv_rows=4, sql_seconds=2)

    def sql(query, **more):
        return ask(url, "POST", "/api/sql", {"query": query, **more})

    result = sql("SELECT * FROM range(9)").json
    assert (result["rows"], result["truncated"]) == ([[0], [1], [2]], True)
    csv = sql("SELECT '=' || range AS cell FROM range(9)", format="csv")
    assert csv.text.split() == ["cell", "'=0", "'=1", "'=2", "'=3"]
    assert csv.headers["Golem-Truncated"] == "true"
    assert sql("SELECT sum(hash(range)) FROM range(10000000000000)").status == 400
    (tmp_path / "own.csv").write_text("private\n1\n")
    assert sql(f"SELECT * FROM '{tmp_path / 'own.csv'}'").status == 400


def test_other_hosts_and_origins_are_refused(serve):
    url = serve()
    assert ask(url, "GET", "/api/queue", Origin=url).status == 200
    assert ask(url, "GET", "/api/queue", Host="localhost:1234").status == 200
    for headers in (
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ):
        assert ask(url, "GET", "/api/queue", **headers).status == 403, headers


def test_every_reply_carries_the_policy(serve):
    url = serve()
    for path in ("/", "/static/main.js", "/api/queue", "/nowhere"):
        assert "default-src 'none'" in ask(url, "GET", path).headers["Content-Security-Policy"]


def test_a_token_guards_the_api(serve):
    url = serve(token=TOKEN, allowed_hosts=["golem.example"])
    assert ask(url, "GET", "/api/queue").status == 401
    assert ask(url, "GET", "/api/queue", Authorization="Bearer wrong").status == 401
    allowed = ask(url, "GET", "/api/queue", Authorization=f"Bearer {TOKEN}", Host="golem.example")
    assert allowed.status == 200


@pytest.mark.parametrize("entry", ["Golem.example:8443", "https://golem.example/"])
def test_an_allowed_host_may_be_written_with_a_port(serve, entry):
    url = serve(token=TOKEN, allowed_hosts=[entry])
    for host, status in (("golem.example:8443", 200), ("other.example:8443", 403)):
        assert ask(url, "GET", "/", Host=host).status == status


@pytest.mark.parametrize(
    "settings",
    [
        {"host": "0.0.0.0"},
        {"allowed_hosts": ["golem.example"]},
        {"allowed_hosts": ["localhost"]},
        {"token": "short"},
    ],
)
def test_beyond_loopback_it_will_not_start_without_a_good_token(serve, settings):
    with pytest.raises(ConfigError, match="token"):
        serve(**settings)


def test_a_port_in_use_is_named(serve):
    port = urlsplit(serve()).port
    with pytest.raises(UnavailableError, match=f"port {port}"):
        serve(port=port)


def test_every_route_and_parameter_is_documented():
    rows = (ROOT / "docs/web.md").read_text().splitlines()
    for (method, path), (shape, _) in ROUTES.items():
        (row,) = [row for row in rows if row.startswith(f"| `{method} {path}`")]
        assert [
            f for f in shape.__struct_fields__ if f"`{f}`" not in row and f"{{{f}}}" not in path
        ] == []


def test_a_row_from_the_future_is_left_out_of_the_traffic(grimoire):
    blocks = list(SimulatedChain(transactions_per_block=3).blocks(11))
    blocks[-1]["block"]["timestamp"] = hex(32_503_680_000)
    grimoire.ingest_records(blocks)
    buckets = grimoire.traffic()
    assert sum(b.transactions for b in buckets) == sum(len(b["receipts"]) for b in blocks[:-1])
    assert buckets[-1].time - buckets[0].time <= 120
