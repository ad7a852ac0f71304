"""Small records, and a stand-in for the engine whose scores betray any row learned twice."""

import hashlib
from contextlib import ExitStack

import duckdb
import numpy as np
import pyarrow as pa

from pipeline.runtime.engine.partitioning import split_by_shard
from pipeline.sources.records import decode_objects
from storage import Alert, Counts, Store

START = 1_700_000_000
ALERTING = 666  # the value of a transaction that raises an alert


def digest(name):
    return "0x" + hashlib.sha256(str(name).encode()).hexdigest()


def log(*topics, data="0x"):
    return {"address": digest("token")[:42], "topics": list(topics), "data": data}


def transaction(name, height, index=0):
    """A name that ends in "!" raises an alert."""
    return {
        "hash": digest(name),
        "from": digest("sender")[:42],
        "to": digest("callee")[:42],
        "blockNumber": hex(height),
        "transactionIndex": hex(index),
        "nonce": "0x1",
        "value": hex(ALERTING if name.endswith("!") else 1),
        "input": "0xa9059cbb" + name.encode().hex(),
    }


def receipt(name, logs):
    entries = [log(digest(f"{name} {n}")) for n in range(logs)] if isinstance(logs, int) else logs
    return {"transactionHash": digest(name), "status": "0x1", "gasUsed": "0x5208", "logs": entries}


def block_hash(height, fork="a"):
    return digest(f"block {height}{fork}")


def block(height, names=None, *, fork="a", chain=1, logs=1, **header):
    """By default two transactions, named like "7a0" and "7a1". `logs=None` gives no receipts."""
    names = [f"{height}{fork}{n}" for n in range(2)] if names is None else names
    header = {
        "number": hex(height),
        "hash": block_hash(height, fork),
        "timestamp": hex(START + 12 * height),
        "transactions": [transaction(name, height, index) for index, name in enumerate(names)],
        **header,
    }
    receipts = {} if logs is None else {"receipts": [receipt(name, logs) for name in names]}
    return {"chain_id": chain, "block": header, **receipts}


def loose(name, height, *, fork=None, chain=1, logs=1):
    place = {"blockHash": block_hash(height, fork)} if fork else {}
    record = {"chain_id": chain, "timestamp": START + 12 * height}
    record["transaction"] = transaction(name, height) | place
    return record if logs is None else record | {"receipt": receipt(name, logs)}


def retract(height, chain=1):
    return {"chain_id": chain, "retract_above": height}


def open_store(path, **options):
    return Store(path, **{"encoder_version": 1} | options)


def traced(record, calls=3):
    """Give each transaction of a block or a loose record so many calls, each inside the last."""

    def trace(mined):
        inner = []
        for _ in range(calls - 1):
            inner = [
                {"type": "CALL", "from": mined["to"], "to": mined["hash"][:42], "calls": inner}
            ]
        root = {name: mined[name] for name in ("from", "to", "value", "input")}
        return {"type": "CALL", **root, "calls": inner}

    if "block" in record:
        return record | {"traces": [trace(mined) for mined in record["block"]["transactions"]]}
    return record | {"trace": trace(record["transaction"])}


def lone_traces(record, *, named=True):
    """The traces of a block, as records that tell no height."""
    pairs = zip(record["block"]["transactions"], traced(record)["traces"], strict=True)
    return [
        {"chain_id": 1, "trace": trace, "transactionHash": mined["hash"] if named else None}
        for mined, trace in pairs
    ]


def token(name, symbol, *, chain=1):
    told = {"address": digest(name)[:42], "symbol": symbol, "decimals": 18}
    return {"chain_id": chain, "token": told}


def decode(records):
    return decode_objects(records, source="test")


def fingerprints(rows, salt=0):
    counts = np.diff(rows.log_offsets).tolist()
    return pa.table(
        {
            "behaviour_id": pa.array([count + salt for count in counts], pa.uint64()),
            "features": pa.array([[7, count] for count in counts], pa.list_(pa.uint64())),
            "contracts": pa.array([[9]] * len(counts), pa.list_(pa.uint64())),
        }
    )


def score_of(learned):
    """Distinct for each count of rows learned before, and in no order."""
    return (learned * 7919 % 1_000_003) / 1_000_003


class Driver:
    """Writes all shards of a store. Its model is the count of rows that it has learned."""

    def __init__(self, store, **options):
        self.store = store
        with ExitStack() as opened:
            shards = range(store.shards)
            self.writers = [opened.enter_context(store.writer(n, **options)) for n in shards]
            self.learned = [
                int(writer.checkpoint().get("learned", b"0"))
                + sum(batch.transactions.num_rows for batch in writer.since_checkpoint())
                for writer in self.writers
            ]
            self._opened = opened.pop_all()
        self.writer = self.writers[0]
        self.commits = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._opened.close()

    def feed(self, *records, offsets=None):
        return self.feed_batch(decode(records), offsets)

    def feed_batch(self, batch, offsets=None):
        counts = Counts()
        for shard, rest in dict(split_by_shard(self.store, batch)).items():
            while total := rest.records.num_rows:
                admission = self.writers[shard].admit(rest)
                self.commit(shard, admission, offsets if admission.consumed == total else None)
                counts += admission.counts
                rest = rest.slice(admission.consumed, total)
        return counts

    def commit(self, shard, admission, offsets=None, **options):
        fresh = admission.rows.transactions.filter(admission.fresh)
        learned = self.learned[shard] + np.arange(fresh.num_rows)
        alerting = np.array([value == str(ALERTING) for value in fresh["value"].to_pylist()], bool)
        scores = {
            "protocol": pa.array(["dex"] * fresh.num_rows, pa.string()),
            "score": score_of(learned),
            "rarity": np.ones(fresh.num_rows, np.float32),
            "alert": alerting,
            "signal_order": learned.astype(np.float32),
        }
        place = ["chain_id", "hash", "block_number", "block_hash"]
        alerts = [
            Alert(**row, reasons=("big",))
            for row in fresh.select(place).filter(alerting).to_pylist()
        ]
        committed = self.writers[shard].commit(
            admission,
            fingerprints(admission.rows),
            pa.table(scores),
            alerts=alerts,
            offsets=offsets,
            **options,
        )
        self.learned[shard] += fresh.num_rows
        self.commits += 1
        return committed

    def save(self):
        for writer, learned in zip(self.writers, self.learned, strict=True):
            writer.commit_state(checkpoint={"learned": b"%d" % learned})

    def maintain(self):
        self.save()
        return [writer.maintain() for writer in self.writers]

    def compact(self):
        self.save()
        for writer in self.writers:
            writer.compact()

    def prune(self, keep_seconds):
        self.save()
        return sum(writer.prune(keep_seconds) for writer in self.writers)


def rows(store, query, *params):
    return store.sql(query, params).rows


def scanned(store, *columns):
    """The live transactions as sorted tuples, read without SQL."""
    tables = (table for shard in range(store.shards) for table in store.scan(shard, columns))
    return sorted(tuple(row[name] for name in columns) for t in tables for row in t.to_pylist())


def stored(store, table, *columns):
    """Any table's live rows as sorted tuples, read without SQL."""
    tables = (rows for each in store.snapshots() for rows in each.read(table, columns))
    return sorted(tuple(row.values()) for rows in tables for row in rows.to_pylist())


def names(store):
    """The live transactions' names and heights, from the SQL view."""
    found = rows(store, "SELECT input, block_number FROM transactions")
    return sorted((bytes.fromhex(text[10:]).decode(), height) for text, height in found)


def contents(store):
    """Everything that a user can see of the rows, in one query."""
    views = ("transactions", "logs", "blocks", "rejects")
    parts = [f"SELECT '{view}', {view}::VARCHAR FROM {view}" for view in views]
    return rows(store, " UNION ALL ".join(parts) + " ORDER BY ALL")


def stock_duckdb(store):
    connection = duckdb.connect()
    connection.execute((store.path / "cold" / "views.sql").read_text())
    return connection


def history(blocks=12):
    """Records with a bit of everything: two chains, reorgs, richer records, traces, junk."""
    records = []
    for height in range(1, blocks + 1):
        records.append(block(height, [f"{height}a0", f"{height}a1" + "!" * (height % 5 == 0)]))
        if height % 4 == 0:
            records += [
                traced(block(height - 2, fork="b")),
                loose(f"late{height}", height, logs=None),
            ]
        if height % 6 == 0:
            records += [loose(f"late{height - 2}", height - 2), block(height, chain=10)]
            records += [{"junk": height}, retract(height - 1), block(height, fork="c")]
            records.append({"chain_id": 1, "timestamp": START + height, "signals": {"a": "b"}})
        if height % 5 == 0:
            records += [traced(records[-1], 2), token("coin", f"V{height}")]
    return records


def live_through(store, on_commit=lambda done: None):
    """Take `history` through commit, archive, merge and prune, resuming at the stored offset."""
    batch, step = decode(history()), 5
    with Driver(store, warm_seconds=0) as driver:
        for start in range(driver.writer.offsets().get("done", 0), batch.records.num_rows, step):
            for position in range(start, min(start + step, batch.records.num_rows)):
                driver.feed_batch(batch.slice(position, position + 1), {"done": position + 1})
                on_commit(position + 1)
            driver.maintain()
        driver.compact()
        driver.prune(12 * 5)
