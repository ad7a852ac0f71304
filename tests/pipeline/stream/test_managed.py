"""Brokers that cap a message, and blocks that travel in parts."""

import json
import signal

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.sources.records import decode_objects
from pipeline.stream import parts, shard_messages
from tests.pipeline.stream.support import (
    assert_same_contents,
    heavy_block,
    needs_broker,
    query,
    stored_hashes,
    wait_for,
    worker_after,
)
from tests.support import write_records

pytestmark = needs_broker

DIES_AFTER_A_PART = """
    import os, signal
    from pipeline.stream.publisher import Publisher

    async def send(self, messages, send=Publisher.send):
        await send(self, messages)
        if dict(messages[0].headers or ()).get("golem-part", b"").startswith(b"2/"):
            os.kill(os.getpid(), signal.SIGKILL)

    Publisher.send = send
"""


def cap(site, mebibytes):
    site.prefix = site.settings["kafka.prefix"] = f"cap{mebibytes}{site.prefix}"


def count_parts(site, name):
    return sum(parts.PART_HEADER in dict(message.headers) for message in site.messages(name))


@pytest.mark.parametrize(("mebibytes", "limit"), [(8, 8 << 20), (1, 1_048_588)])
def test_topics_are_made_with_a_limit_that_the_broker_allows(site, golem, mebibytes, limit):
    cap(site, mebibytes)
    assert golem("topics", env=site.variables()).exit_code == 0
    assert site.limit_of("events") == site.limit_of("shards") == limit


def test_the_real_blocks_with_traces_pass_a_broker_capped_at_1_mb(site, golem, real_data, tmp_path):
    cap(site, 1)
    huge = write_records(tmp_path / "huge.jsonl", [heavy_block(3 << 20, chain_id=777)])
    paths = real_data / "traced/mainnet.jsonl.gz", huge
    assert golem("produce", *paths, env=site.variables()).exit_code == 0
    worker = site.start("--until-idle", "0")
    assert golem("ingest", *paths, data_dir=tmp_path / "embedded").exit_code == 0
    worker.wait()
    assert_same_contents(site.data_dir, tmp_path / "embedded", "calls")
    assert count_parts(site, "events") > 3
    assert count_parts(site, "shards") > 3
    assert site.messages("rejects") == []


def test_kills_and_a_rebalance_between_parts_change_nothing(site, golem, tmp_path):
    site.settings["kafka.session_seconds"] = 3
    site.make_topics(limit=40_000)
    assert golem("topics", env=site.variables()).exit_code == 0
    first, second = (heavy_block(100_000, first_block=n, seed=n) for n in (1, 2))
    direct = heavy_block(100_000, chain_id=777)
    lost, later = (heavy_block(size, first_block=3, seed=3) for size in (50_000, 0))

    def cut(value, name):
        return parts.split(value, limit=40_000, name=name)

    def send(name, pieces, headers=()):
        for piece, own in pieces:
            site.send_raw(site.topic(name), [piece], headers=[*headers, *own], partition=0)

    a, b, c = (cut(json.dumps(each).encode(), "a block") for each in (first, second, lost))
    d = cut(shard_messages.encode(decode_objects([direct], source="")), "another worker's")
    stated = shard_messages.headers(spread=1, origin=None)
    # Two producers take turns, and the worker dies while it passes on the first one's block.
    send("events", [a[0], b[0], *a[1:], b[1]])
    send("shards", d[:2], stated)
    site.start(command=worker_after(DIES_AFTER_A_PART)).wait(-signal.SIGKILL)

    # The next stores that block, and is killed while parts wait on both topics.
    holder, heir = site.start(), site.start()
    wait_for(lambda: stored_hashes(site.data_dir), "the first block")
    wait_for(lambda: site.committed("events") == len(a) + 2, "the commit")
    for worker in (holder, heir):
        worker.wait_for_log("assigned shards")
    if "[0] and" not in holder.log.split("assigned shards")[-1]:
        holder, heir = heir, holder
    holder.kill()

    send("events", [*b[2:], c[-1], *cut(json.dumps(later).encode(), "the last")])
    send("shards", d[2:], stated)
    embedded = Grimoire(tmp_path / "embedded", config=GolemConfig())
    embedded.ingest_records([first, second, later, direct])
    expected = stored_hashes(tmp_path / "embedded")
    wait_for(lambda: stored_hashes(site.data_dir) == expected, "the other blocks")
    heir.stop()
    assert_same_contents(site.data_dir, tmp_path / "embedded")
    (reject,) = query(site.data_dir, "SELECT cause FROM rejects")
    assert f"the last of the {len(c)} parts of a block" in reject["cause"]
    assert site.limit_of("events") == site.limit_of("shards") == 40_000
