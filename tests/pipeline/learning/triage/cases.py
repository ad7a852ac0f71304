"""Hand-made transactions, and a triage to score them with."""

import hashlib
import itertools

import numpy as np
from Crypto.Hash import keccak

from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.evm.names import Names
from pipeline.learning.chain_model import ChainModel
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


def traced(record, *calls):
    sent = record["transaction"]
    return record | {"trace": frame(sent["from"], sent["to"], *calls, data=sent["input"])}


def frame(caller, callee, *calls, data="0x12345678", kind="CALL"):
    return {"type": kind, "from": caller, "to": callee, "input": data, "calls": list(calls)}


def selector(signature):
    return "0x" + digest(signature.encode())[:8]


def safe_execution(safe, target, operation=1):
    """`execTransaction` with no data and no signatures."""
    words = (int(target, 16), 0, 320, operation, 0, 0, 0, 0, 0, 352, 0, 0)
    return call(to=safe, data="0x6a761202" + "".join(f"{word:064x}" for word in words))


def reentering(hook="0x", again="0xaaaaaaaa"):
    own = deployed(ALICE, 1)
    inner = frame(VAULT, own, frame(own, VAULT, data=again), data=hook)
    return traced(call(to=own, nonce=2, gas=400_000), frame(own, VAULT, inner, data="0xbbbbbbbb"))


def sale(holder, *logs):
    swap = log(
        POOL, "Swap(address,uint256,uint256,uint256,uint256,address)", (ROUTER, ALICE), 1, 0, 0, 1
    )
    sold = transfer(USDC, holder, POOL, 200_000 * DOLLAR)
    return call(sold, transfer(WETH, POOL, ALICE, 100 * ETHER), swap, *logs)


def withdrawal(dollars, seconds=0, holder=VAULT):
    logs = transfer(USDC, holder, BOB, dollars * DOLLAR), log(holder, "Released()")
    record = call(*logs, to=holder, nonce=600)
    return record | {"timestamp": record["timestamp"] + seconds}


def priced(records):
    """The facts of these records, with prices and kinds."""
    return ChainModel(GolemConfig(), 1, 1, lambda _: None).price(Facts.of(batch_of(records)))


class Scorer:
    def __init__(self, config=None, state=None, *, dollars=False):
        self.dollars = dollars
        self.triage = Triage(config or GolemConfig(), 1)
        self.triage.restore(state or {})

    def rows(self, *records, extra=None):
        """Score the records; give each as the store would, with its logs under "logs"."""
        facts = priced(records) if self.dollars else Facts.of(batch_of(records))
        batch = facts.batch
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
