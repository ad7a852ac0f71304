"""Hand-made transactions, and a triage to score them with."""

import hashlib
import itertools

import numpy as np
from Crypto.Hash import keccak

from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.evm.names import Names
from pipeline.learning.triage.reasons import reason
from pipeline.learning.triage.triage import Triage
from pipeline.sources.records import decode_objects
from storage.types.entries import FeedbackEntry

ZERO = "0x" + "00" * 20
USDC = "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"
WETH = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"
DOLLAR, ETHER = 10**6, 10**18

_serial = itertools.count(1)


def digest(data):
    return keccak.new(digest_bits=256, data=data).hexdigest()


def address(name):
    return "0x" + hashlib.sha256(str(name).encode()).hexdigest()[:40]


def deployed(sender, nonce):
    digits = nonce.to_bytes((nonce.bit_length() + 7) // 8, "big")
    body = b"\x94" + bytes.fromhex(sender[2:])
    body += digits if 0 < nonce < 128 else bytes([0x80 + len(digits)]) + digits
    return "0x" + digest(bytes([0xC0 + len(body)]) + body)[24:]


ALICE, BOB, POOL, VAULT, ROUTER = map(address, ("alice", "bob", "pool", "vault", "router"))


def log(emitter, signature, parties=(), *words):
    topics = ["0x" + digest(signature.encode()), *("0x" + p[2:].zfill(64) for p in parties)]
    return {
        "address": emitter,
        "topics": topics,
        "data": "0x" + "".join(f"{w:064x}" for w in words),
    }


def transfer(token, payer, receiver, amount):
    return log(token, "Transfer(address,address,uint256)", (payer, receiver), amount)


def call(*logs, sender=ALICE, to=ROUTER, nonce=5000, value=0, gas=60_000, data="0x12345678"):
    number = next(_serial)
    place = {"blockNumber": hex(number), "transactionIndex": "0x0"}
    fields = {"from": sender, "to": to, "nonce": hex(nonce), "value": hex(value), "input": data}
    return {
        "chain_id": 1,
        "timestamp": 1_700_000_000,
        "transaction": {"hash": "0x" + digest(b"%d" % number), **fields, **place},
        "receipt": {"status": "0x1", "gasUsed": hex(gas), "logs": list(logs)},
    }


def ordinary_traffic(count=1500):
    """Swaps of about 100 USDC through one router, among payments to many accounts."""
    amounts = np.random.default_rng(0).lognormal(np.log(100), 1, count)
    for number, dollars in enumerate(amounts):
        user = address(number % 200)
        paid = transfer(USDC, user, POOL, int(dollars * DOLLAR))
        bought = transfer(WETH, POOL, user, int(dollars * ETHER / 2000))
        yield call(paid, bought, sender=user) if number % 2 else call(paid, sender=user, to=USDC)


def batch_of(records):
    batch = decode_objects(list(records), source="test")
    assert batch.records["cause"].null_count == batch.records.num_rows, batch.records["cause"]
    return batch


class Scorer:
    def __init__(self, config=None, state=None):
        self.triage = Triage(config or GolemConfig(), 1)
        self.triage.restore(state or {})

    def rows(self, *records, extra=None):
        """Score the records; give each as the store would, with its logs under "logs"."""
        batch = batch_of(records)
        facts = Facts.of(batch)
        scores = self.triage.score(facts, facts.callee, extra)
        alert = self.triage.alerts(facts, scores, np.zeros(len(facts), bool))
        columns = {"score": scores.score, "rarity": scores.rarity, "alert": alert, **scores.columns}
        rows, logs = batch.transactions.to_pylist(), batch.logs.to_pylist()
        features = facts.fingerprints()["features"].to_pylist()
        for at, row in enumerate(rows):
            row |= {name: column[at].item() for name, column in columns.items()}
            row["calls"] = batch.calls[slice(*batch.call_offsets[at : at + 2])].to_pylist()
            row |= {"logs": logs[slice(*batch.log_offsets[at : at + 2])], "features": features[at]}
        return rows

    def row(self, record, **options):
        return self.rows(record, **options)[0]

    def judge(self, row, *, important, chain_id=1):
        signals = {name: value for name, value in row.items() if name.startswith("signal_")}
        body = {"important": important, "features": row["features"], "signals": signals}
        self.triage.apply(FeedbackEntry(chain_id=chain_id, hash=row["hash"], **body))


def said(signal, row):
    return reason(signal, row, row["logs"], Names(), row["calls"])
