from pipeline.query.queue import abridged
from tests.pipeline.learning.triage.cases import DOLLAR, USDC, VAULT, address, call, transfer
from tests.pipeline.query.queue.story import at, hash_of


def test_a_long_transaction_is_cut_and_says_so(stocked, monkeypatch):
    receivers = [address(f"receiver {n}") for n in range(12)]
    drop = at(9000, call(*(transfer(USDC, VAULT, one, 10**6 * DOLLAR) for one in receivers)))
    stocked.ingest_records([drop])
    stocked.watch(receivers[-1])
    whole = stocked.explain(hash_of(drop), recall=False)
    assert (whole.cut, len(whole.logs), whole.log_count) == (None, 12, 12)

    monkeypatch.setattr(abridged, "MOST_LOGS", 8)
    case = stocked.explain(hash_of(drop), recall=False)
    assert (case.logs, len(case.flows), case.log_count) == (whole.logs[:8], 8, 12)
    assert "the first 8 of its 12 logs" in case.cut
    assert case.summary.startswith("By the first 8 of its 12 logs: ")
    assert (case.watched, case.score) == ([receivers[-1]], whole.score)
    # No reason may give a sum over only some of the logs.
    assert all(told in whole.reasons or told.startswith("raised by") for told in case.reasons)
    rows = {row.hash: row for row in stocked.top(5, fold=False)}
    assert rows.pop(case.hash).summary == case.summary
    assert not any(row.summary.startswith("By the first") for row in rows.values())
