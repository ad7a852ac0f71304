"""A made-up chain, and settings with monitors."""

import json
import time

from pipeline import Grimoire
from pipeline.core.config import load_config
from tests.pipeline.learning.triage.cases import DOLLAR, USDC, address, digest, transfer

BRIDGE, THIEF, USER = address("bridge"), address("thief"), address("user")


def settings_text(*monitors, url=None, more=""):
    """Each monitor is "Our bridge", on `BRIDGE`, unless it says otherwise."""
    tables = ({"name": "Our bridge", "addresses": [BRIDGE]} | each for each in monitors)
    text = "".join(
        "[[monitors]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for table in tables
    )
    return text + (f'[notify.ops]\nurl = "{url}"\nhealth = false\n' if url else "") + more


def monitored(folder, *monitors, **options):
    path = folder / "golem.toml"
    path.write_text(settings_text(*monitors, **options))
    return Grimoire(folder / "store", config=load_config(path))


def told(grimoire):
    return [a.summary for a in grimoire.store.alerts() if a.monitor and not a.withdrawn]


def theft(dollars, payer=BRIDGE, receiver=THIEF):
    return {"logs": [transfer(USDC, payer, receiver, int(dollars * DOLLAR))]}


def deposit(dollars):
    return theft(dollars, USER, BRIDGE)


class Chain:
    """Blocks 12 seconds apart, that began an hour ago."""

    def __init__(self):
        self.records, self._made, self._start = [], 0, int(time.time()) - 3600

    def block(self, *transactions, after=12):
        """A transaction is a dictionary of `logs` and its own fields."""
        height = len(self.records) + 1
        parent = self.records[-1]["block"] if self.records else {}
        now = int(parent.get("timestamp", hex(self._start)), 16) + after
        header = {"number": hex(height), "hash": self._hash(), "timestamp": hex(now)}
        header |= {"parentHash": parent.get("hash", self._hash()), "transactions": []}
        receipts = []
        for index, fields in enumerate(transactions):
            own = {"hash": self._hash(), "from": USER, "to": USDC, "value": "0x0", "input": "0x"}
            own |= {"nonce": hex(self._made), "transactionIndex": hex(index)} | fields
            outcome = {"logs": own.pop("logs", []), "status": own.pop("status", "0x1")}
            receipts.append({"transactionHash": own["hash"], "gasUsed": "0x5208", **outcome})
            header["transactions"].append(own)
        self.records.append({"chain_id": 1, "block": header, "receipts": receipts})
        return self.records[-1]

    def _hash(self):
        self._made += 1
        return "0x" + digest(b"%d" % self._made)
