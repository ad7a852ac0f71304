"""A worker's messages to people, on the real broker."""

from contextlib import closing

from pipeline.sources.simulated import SimulatedChain
from tests.pipeline.runtime.notify.support import HANG, Inbox
from tests.pipeline.stream.support import hashes_of, needs_broker, query, stored_hashes, wait_for

pytestmark = needs_broker


def test_a_kill_a_refusal_and_a_hang_lose_nothing_and_hold_up_no_other(site, tmp_path):
    records = list(SimulatedChain(transactions_per_block=100).blocks(40, incidents_at=[38, 39]))
    with closing(Inbox()) as ops, closing(Inbox(400)) as gone, closing(Inbox(HANG)) as slow:
        path = tmp_path / "golem.toml"
        path.write_text(
            "".join(
                f'[notify.{name}]\nurl = "{place.apprise_url}?rto=600"\ntriage = "info"\n'
                f'max_age = "any"\nhealth = {str(name == "ops").lower()}\n'
                for name, place in {"ops": ops, "gone": gone, "slow": slow}.items()
            )
        )
        site.produce(records)
        worker = site.start(settings={"config": path})
        wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(records), "the blocks")
        raised = [row["hash"] for row in query(site.data_dir, "FROM alerts WHERE hash NOTNULL")]
        assert len(raised) > 1

        def has_all(place):
            return all(any(each in body["message"] for body in place.taken) for each in raised)

        def shows(count, name, value):
            line = f'golem_destination_{count}{{shard="0",to="{name}"}} {value}.0'
            return line in worker.get("/metrics")[1]

        wait_for(lambda: has_all(ops), "the sound destination")
        wait_for(lambda: shows("waiting", "topic", 0), "the topic")
        wait_for(lambda: shows("failed", "gone", len(raised)), "the refusals")
        assert shows("waiting", "slow", len(raised))
        assert shows("dropped_total", "slow", 0)
        worker.kill()

        slow.status = 200
        successor = site.start(settings={"config": path, "alerts.stall_seconds": 2})
        wait_for(lambda: has_all(slow), "the destination that hung")
        wait_for(lambda: any("No block has reached" in s for s in ops.summaries), "the stall")
        assert len(gone.tries) == len(raised)
        assert "s3cret" not in worker.log + successor.stop()
