"""The store against a plain dictionary that takes one record at a time."""

import shutil
import tempfile
from dataclasses import dataclass, replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.storage import rig, strategies


@dataclass(frozen=True)
class Row:
    block_hash: str | None
    logs: int  # -1 when unknown
    calls: int  # 0 when not traced
    score: float


def shown_of(places):
    """The latest of the rows that have logs, or else the latest."""
    return max(reversed(places.items()), key=lambda place: place[1].logs > 0)


class Model:
    def __init__(self):
        self.rows = {}  # (chain, hash) -> {height: Row}
        self.named = {}  # (chain, height) -> block hash
        self.whole = set()
        self.orphans = {}  # (chain, hash) -> Row
        self.learned = 0
        self.tokens = {}  # (chain, address) -> symbol

    def take(self, record):
        chain = record["chain_id"]
        if token := record.get("token"):
            self.tokens[chain, token["address"]] = token["symbol"]
            return
        if "retract_above" in record:
            self.empty(chain, range(record["retract_above"] + 1, 9), lambda row: True)
            return
        whole = "block" in record
        if whole:
            header = record["block"]
            height, named, mined = int(header["number"], 16), header["hash"], header["transactions"]
            receipts = record.get("receipts") or [None] * len(mined)
        else:
            mined, receipts = [record["transaction"]], [record.get("receipt")]
            height, named = int(mined[0]["blockNumber"], 16), mined[0].get("blockHash")
        if named and self.named.get((chain, height), named) != named:
            if not whole and (chain, height) in self.whole:
                return
            self.empty(chain, [height], lambda row: row.block_hash)
        if named:
            self.named[chain, height] = named
        if whole:
            self.whole.add((chain, height))
        for transaction, receipt in zip(mined, receipts, strict=True):
            logs = len(receipt["logs"]) if receipt else -1
            row = Row(named, logs, 3 if {"trace", "traces"} & set(record) else 0, 0)
            self.store((chain, transaction["hash"]), height, row, whole)

    def empty(self, chain, heights, doomed):
        for height in heights:
            self.named.pop((chain, height), None)
            self.whole.discard((chain, height))
        for key, places in self.rows.items():
            for height, row in list(places.items()):
                if key[0] == chain and height in heights and doomed(row):
                    self.orphans[key] = places.pop(height)

    def store(self, key, height, new, whole):
        places = self.rows.setdefault(key, {})
        if old := places.get(height):
            counts = max(new.logs, old.logs), max(new.calls, old.calls)
            new = Row(new.block_hash or old.block_hash, *counts, old.score)
            if new == old:
                return
            fresh = new.logs > old.logs
            del places[height]
        else:
            old = shown_of(places)[1] if places else self.orphans.get(key)
            if (
                places
                and not whole
                and (new.logs < 0 <= old.logs or (old.block_hash and not new.block_hash))
            ):
                return
            fresh = old is None or old.logs < 0 <= new.logs
        places[height] = replace(new, score=rig.score_of(self.learned) if fresh else old.score)
        self.learned += fresh

    def shown(self):
        last = ((key, *shown_of(places)) for key, places in self.rows.items() if places)
        return sorted(
            (*key, height, row.block_hash, row.logs, row.score) for key, height, row in last
        )


class StoreMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.store = rig.open_store(self.folder)
        self.driver = rig.Driver(self.store, warm_seconds=0)
        self.model = Model()
        self.past = []

    def feed(self, records):
        self.driver.feed(*records)
        self.past.append(records)
        for record in records:
            self.model.take(record)

    @rule(records=st.lists(strategies.blocks | strategies.loose, min_size=1, max_size=4))
    def ingest(self, records):
        self.feed(records)

    @rule(records=st.lists(strategies.traced | strategies.tokens, min_size=1, max_size=4))
    def trace(self, records):
        self.feed(records)

    @precondition(lambda self: self.past)
    @rule(data=st.data())
    def repeat(self, data):
        self.feed(data.draw(st.sampled_from(self.past)))

    @rule(retraction=strategies.retractions, blocks=st.lists(strategies.blocks, max_size=2))
    def reorg(self, retraction, blocks):
        self.feed([retraction, *blocks])

    @rule()
    def age(self):
        self.driver.maintain()

    @rule()
    def compact(self):
        self.driver.compact()

    @rule()
    def reopen(self):
        self.driver.close()
        self.store = rig.open_store(self.folder)
        self.driver = rig.Driver(self.store, warm_seconds=0)

    @invariant()
    def agrees(self):
        columns = ("chain_id", "hash", "block_number", "block_hash", "log_count", "score")
        stored = rig.scanned(self.store, *columns)
        shown = self.model.shown()
        assert [(*row[:4], -1 if row[4] is None else row[4], row[5]) for row in stored] == shown
        assert self.driver.learned == [self.model.learned]
        assert sum(head.transactions for head in self.store.heads().values()) == len(shown)
        hashes = {(c, h): n for c in (1, 10) for h, n in self.store.block_hashes(c, 0, 9).items()}
        assert hashes == {place: self.model.named[place] for place in self.model.whole}
        alerting = {rig.digest("t!"), rig.digest("u!")}
        standing = [
            (a.chain_id, a.hash, a.block_number) for a in self.store.alerts() if not a.withdrawn
        ]
        assert sorted(standing) == [row[:3] for row in shown if row[1] in alerting]

    @invariant()
    def has_the_calls_and_tokens(self):
        rows = self.model.rows.items()
        counts = {key: shown_of(places)[1].calls for key, places in rows if places}
        calls = [(*key, n) for key, count in counts.items() for n in range(count)]
        assert rig.stored(self.store, "calls", "chain_id", "tx_hash", "call_index") == sorted(calls)
        tokens = sorted((*key, symbol) for key, symbol in self.model.tokens.items())
        assert rig.stored(self.store, "tokens", "chain_id", "address", "symbol") == tokens

    def teardown(self):
        try:
            query = """
                SELECT chain_id, hash, block_number, block_hash, coalesce(log_count, -1), score,
                    (SELECT count(*) FROM logs WHERE tx_hash = hash AND logs.chain_id = t.chain_id)
                FROM transactions t ORDER BY ALL"""
            expected = [(*row, max(row[4], 0)) for row in self.model.shown()]
            assert rig.rows(self.store, query) == expected
            assert self.store.verify() == []
        finally:
            self.driver.close()
            shutil.rmtree(self.folder)


TestStoreMachine = StoreMachine.TestCase
TestStoreMachine.settings = settings(max_examples=40, stateful_step_count=20)
