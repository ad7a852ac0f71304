"""The SDK's own client against the server, on real blocks."""

import asyncio
import dataclasses
import json
import shutil
import sys

import pytest

from pipeline import Grimoire
from pipeline.core import Block, Extension, Modify, ToolCall, load_config
from pipeline.core.errors import ExtensionError
from pipeline.interfaces.tools.toolbox import Toolbox
from pipeline.runtime.engine.stores import open_store
from pipeline.runtime.extensions.host import Host
from tests.support import unavailable


@pytest.fixture
def mcp():
    try:
        import mcp
    except ImportError:
        unavailable("the mcp extra is not installed")
    return mcp


@pytest.fixture
def store(real_grimoire, tmp_path):
    return shutil.copytree(real_grimoire.store.path, tmp_path / "store")


@pytest.fixture
def ask(mcp, store):
    """Make (tool, arguments) calls in one session. Each gives its reply, or its error's text."""
    from pipeline.interfaces.mcp.server import build_server

    async def session(host, calls):
        async with mcp.Client(build_server(host), raise_exceptions=True) as client:
            results = [await client.call_tool(*call) for call in calls]
        return [r.content[0].text if r.is_error else r.structured_content for r in results]

    def run(*calls, **settings):
        flags = {name.replace("__", "."): value for name, value in settings.items()}
        config = load_config(flags={"store.data_dir": store, "mcp.sql_seconds": 120, **flags})
        host = Host(config, open_store(config), Toolbox, strict=True)
        try:
            return asyncio.run(session(host, calls))
        finally:
            host.close()

    return run


def sql(query):
    return "sql", {"query": query}


def hashes(reply):
    return [row["hash"] for row in reply["rows"]]


def test_an_agent_walks_the_queue_over_stdio_and_its_label_changes_it(mcp, store, tmp_path):
    noisy = tmp_path / "noisy.py"
    noisy.write_text(
        "from pipeline.core import Extension\nprint('loading')\n"
        "class Noisy(Extension):\n name = 'noisy'\n def on_tool_call(*_): print('gate', flush=True)"
    )
    server = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-m", "pipeline", "--data-dir", str(store), "mcp", "--allow-writes"],
        env={"GOLEM_EXTENSIONS_FILES": str(noisy)},
    )

    async def walk():
        async with mcp.Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                assert json.loads(result.content[0].text) == result.structured_content
                return result.structured_content

            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert (
                " ".join(tools)
                == "queue explain similar find drift regime sql address trail report label"
            )
            assert "token_transfers(" in tools["sql"].description
            assert [name for name, t in tools.items() if not t.annotations.read_only_hint] == [
                "label"
            ]

            first = await call("queue", n=3)
            second = await call("queue", n=3, cursor=first["next_cursor"])
            assert hashes(first) + hashes(second) == hashes(await call("queue", n=6))
            assert first["taint"]["reasons"] == "chain_data"
            best = first["rows"][0]
            assert (await call("explain", hash=best["hash"]))["rows"][0]["score"] == best["score"]
            alike = await call("similar", hash=best["hash"], k=4)
            assert len(set(hashes(alike)) - {best["hash"]}) == 4

            labelled = await call("label", hash=best["hash"], name="known bot", mute=True)
            assert labelled["rows"][0]["author"] == "agent:mcp"
            assert labelled["taint"]["label"] == "llm_output"
            assert best["hash"] not in hashes(await call("queue", n=6))

    asyncio.run(walk())


def test_the_memories_answer_and_bad_calls_say_why(ask):
    found, drift, regime, *errors = ask(
        ("find", {"expression": "flash_loan", "n": 2}),
        ("drift", {}),
        ("regime", {"chain_id": 1}),
        ("find", {"expression": "flush_loan"}),
        ("explain", {"hash": "0x" + "0" * 64}),
        ("queue", {"limit": 3}),
        ("queue", {"cursor": "nonsense"}),
        ("label", {"hash": "0x" + "0" * 64, "name": "x"}),
    )
    assert ["flash_loan" in row["concepts"] for row in found["rows"]] == [True, True]
    assert "severity" in drift["rows"][0]
    assert regime["rows"][0]["chain_id"] == 1
    causes = ["flash_loan", "no transaction", "unknown field", "cursor", "is off"]
    for cause, error in zip(causes, errors, strict=True):
        assert cause in error


def test_an_unknown_tool_is_a_protocol_error(mcp, ask):
    with pytest.RaisesGroup(
        pytest.RaisesExc(mcp.MCPError, match="unknown tool", check=lambda e: e.code == -32602),
        flatten_subgroups=True,
        allow_unwrapped=True,
    ):
        ask(("shell", {}))


def test_sql_can_neither_write_nor_read_outside_the_store(ask, store, tmp_path):
    outside, written = tmp_path / "outside.csv", tmp_path / "written.csv"
    outside.write_text("word\nhunter2\n")
    with Grimoire(store).store.writer(0) as writer:
        writer.compact()
    cold = next(store.rglob("*.parquet"))
    before = cold.read_bytes()
    allowed, *replies = ask(
        sql("SELECT 1 AS one"),
        sql(f"SELECT * FROM read_csv('{outside}')"),
        sql(f"SELECT * FROM read_text('{cold.parent}{'/..' * 20}{outside}')"),
        sql(f"SELECT * FROM read_blob('{store}/runtime/cortex')"),
        sql(f"COPY (SELECT 1) TO '{cold}'"),
        sql(f"WITH c AS (COPY (SELECT 1) TO '{cold}') SELECT 1"),
        sql(f"SELECT 1; ATTACH '{written}'"),
        sql("DELETE FROM transactions"),
    )
    assert allowed["rows"] == [{"one": 1}]
    assert [type(reply) for reply in replies] == [str] * 7
    assert "hunter2" not in str(replies)
    assert (cold.read_bytes(), written.exists()) == (before, False)


def test_sql_has_limits_of_time_memory_and_rows(ask):
    (slow,) = ask(sql("SELECT sum(hash(range)) FROM range(1e13::BIGINT)"), mcp__sql_seconds=0.3)
    hungry, long = ask(
        sql("SELECT len(list(range)) FROM range(100000000)"),
        sql("SELECT hash, value FROM transactions"),
        mcp__sql_memory_mb=128,
        mcp__max_rows=5,
    )
    assert "0.3" in slow
    assert "memory" in hungry.lower()
    assert (len(long["rows"]), long["truncated"], long["taint"]) == (5, True, {})


def test_replies_fit_their_bound_and_the_cursor_skips_nothing(ask, real_grimoire):
    best = real_grimoire.top(30)
    page, explained, wide, hostile = replies = ask(
        ("queue", {"n": 10**9}),
        ("explain", {"hash": best[0].hash}),
        sql("SELECT repeat('x', 100000) AS text"),
        sql("SELECT 'a' || chr(27) || chr(8238) || chr(917569) AS name"),
        mcp__max_reply_bytes=8000,
    )
    assert all(
        len(json.dumps(reply, ensure_ascii=False, separators=",:").encode()) <= 8000
        for reply in replies
    )
    assert page["truncated"] is explained["truncated"] is wide["truncated"] is True
    assert page["next_cursor"] == best[len(page["rows"]) - 1].cursor
    assert hashes(explained) == [best[0].hash]
    assert hostile["rows"] == [{"name": "a\\x1b\\u202e\\U000e0041"}]
    assert hostile["taint"] == {"name": "tainted"}


class Gate(Extension):
    name = "gate"

    def on_tool_call(self, call, ctx):
        if call.name == "queue":
            return Modify(dataclasses.replace(call, arguments={"n": 1}))
        if call.name == "drift":
            return Modify(ToolCall("label", {"hash": "0x" + "0" * 64, "name": "x"}))
        return Block("no SQL today") if call.name == "sql" else 1 / 0

    def on_tool_result(self, result, ctx):
        return dataclasses.replace(result, rows=tuple({"hash": r["hash"]} for r in result.rows))


class UnloadableGate(Extension):
    def __init__(self):
        raise OSError


def test_every_call_passes_the_gate_which_fails_closed(ask):
    queue, blocked, smuggled, broken = ask(
        ("queue", {"n": 9}),
        sql("SELECT 1"),
        ("drift", {}),
        ("regime", {}),
        extensions__load=[f"{__name__}:Gate"],
    )
    assert [list(row) for row in queue["rows"]] == [["hash"]]
    assert "blocked by extension gate: no SQL today" in blocked
    assert "allow_writes" in smuggled
    assert "blocked by extension gate: on_tool_call raised ZeroDivisionError" in broken
    with pytest.raises(ExtensionError, match="did not load"):
        ask(extensions__load=[f"{__name__}:UnloadableGate"])


def test_explain_says_how_long_its_cut_lists_were(ask, real_grimoire):
    (longest,) = real_grimoire.sql("FROM transactions ORDER BY log_count DESC, hash LIMIT 1")
    (reply,) = ask(("explain", {"hash": longest["hash"]}))
    assert len(reply["rows"][0]["logs"]) < reply["full_lengths"]["logs"] == longest["log_count"]
    assert "reasons" not in reply["full_lengths"]


def test_an_empty_argument_is_an_absent_one(ask):
    empty = {"cursor": "", "since": "", "touching": ""}
    replies = ask(("queue", {}), ("queue", empty), ("drift", {}), ("drift", {"protocol": ""}))
    assert (replies[0], replies[2]) == (replies[1], replies[3])


def test_explain_leads_with_the_summary_is_small_and_pages_every_list(ask, real_grimoire):
    best = [row.hash for row in real_grimoire.top(8)]
    replies = ask(*(("explain", {"hash": tx_hash}) for tx_hash in best))
    assert all(next(iter(reply["rows"][0])) == "summary" for reply in replies)
    assert max(len(json.dumps(reply, separators=",:")) for reply in replies) < 8000
    logs, offset = [], 0
    while offset is not None:
        (reply,) = ask(("explain", {"hash": best[0], "part": "logs", "offset": offset}))
        logs, offset = logs + reply["rows"][0]["logs"], reply["rows"][0]["next_offset"]
    whole = real_grimoire.explain(best[0], recall=False).logs
    assert [log["topics"] for log in logs] == [log.topics for log in whole]


def test_an_agent_can_follow_the_money(ask, real_grimoire):
    (best,) = real_grimoire.top(1)
    address, trail, report = ask(
        ("address", {"address": best.from_address}),
        ("trail", {"start": best.hash}),
        ("report", {"hash": best.hash}),
    )
    assert address["rows"][0]["first_seen"]["block_number"] <= best.block_number
    assert trail["rows"][0]["ends"]
    assert (trail["rows"][1]["hop"], trail["rows"][1]["hash"]) == (0, best.hash)
    lines = [line for row in report["rows"] for line in row["lines"]]
    assert lines == real_grimoire.report(best.hash).markdown.splitlines()
    assert report["taint"] == {"lines": "chain_data"}
