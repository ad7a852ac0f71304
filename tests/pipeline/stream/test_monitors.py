"""Monitors in a worker, on the real broker."""

from contextlib import closing

from tests.pipeline.runtime.monitors.support import Chain, settings_text, theft
from tests.pipeline.runtime.notify.support import Inbox
from tests.pipeline.stream.support import needs_broker, wait_for, worker_after

pytestmark = needs_broker

DIE_BEFORE_THE_MATCH = """
import os
from storage.files import faults
faults.arm(lambda point: point == "monitors.before_match" and os.kill(os.getpid(), 9))
"""


def test_a_kill_between_commit_and_match_loses_no_message_and_no_window(site, tmp_path):
    chain, path = Chain(), tmp_path / "golem.toml"
    query = "SELECT tx_hash, 'the query saw it' AS summary FROM transfers WHERE amount = 700"
    monitors = {"outflow_usd": 1000, "window": "1h"}, {"name": "Query", "sql": query}
    with closing(Inbox()) as ops:
        path.write_text(settings_text(*monitors, url=ops.apprise_url))
        site.produce([chain.block(theft(700))])
        site.start(command=worker_after(DIE_BEFORE_THE_MATCH), settings={"config": path}).wait(-9)
        assert ops.taken == []

        worker = site.start(settings={"config": path})
        wait_for(lambda: ops.taken, "the query's message")
        site.produce([chain.block(theft(400))])
        wait_for(lambda: len(ops.taken) == 2, "the drain's message")
        worker.stop()
    assert ops.summaries[0] == "the query saw it"
    assert ops.summaries[1].endswith("$1,100 has left it in the last hour.")
    assert len(ops.taken) == 2
