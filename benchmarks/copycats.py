"""What Golem recalls once the first transaction of each real incident is marked `important`.

Mainnet is ingested in chain order, and each label is given as soon as its transaction is stored.
The data has few true copycats, so a made one of each incident follows at the end.
"""

import hashlib
import json
import re
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.incidents import Record, mainnet_records
from hdc.memory.measures import cosine
from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.evm.actors import LOOK_BACK, created_address
from pipeline.evm.names import Names
from pipeline.learning.memories.episodes import vector_of


def copy_of(record: Record, names: Names, height: int, timestamp: int) -> Record:
    """The same steps by another sender. Every unlisted party is new, and so is its own function."""
    tx, chain = record["transaction"], names.chain(1)

    def other(text: str) -> str:
        return "0x" + hashlib.sha256(text.encode()).hexdigest()[: len(text) - 2]

    text = json.dumps({key: value for key, value in record.items() if key != "incident"})
    found = set(re.findall(r'"(?:0x|0x0{24})([0-9a-f]{40})"', text))
    # An address that begins with many zeros is more likely a number.
    parties = [f"0x{digits}" for digits in found if not digits.startswith("0" * 12)]
    moved = {party: other(party) for party in parties if not names.is_listed(1, party)}
    sender, nonce = tx["from"], int(tx["nonce"], 16)
    moved[sender] = other(sender)
    nonces = range(max(nonce - LOOK_BACK, 0), nonce + 1)
    own = {
        created_address(sender, n, chain): created_address(moved[sender], n, chain) for n in nonces
    }
    for old, new in (moved | own | {tx["hash"]: other(tx["hash"])}).items():
        text = text.replace(old[2:], new[2:])
    copy: Record = json.loads(text) | {"timestamp": timestamp}
    if tx.get("to") in own:
        for call in filter(None, (copy["transaction"], copy.get("trace"))):
            call["input"] = other(call["input"][:10]) + call["input"][10:]
    for part in (copy["transaction"], copy["receipt"], *copy["receipt"]["logs"]):
        part["blockNumber"] = hex(height)
        part.pop("blockHash", None)
    return copy


def taught(grimoire: Grimoire, records: list[Record]) -> list[Record]:
    """Ingest and label; give the first transaction of each incident."""
    firsts: dict[str, Record] = {}
    start = 0
    for end, record in enumerate(records, 1):
        if "incident" in record and record["incident"] not in firsts:
            firsts[record["incident"]] = record
            grimoire.ingest_records(records[start:end])
            grimoire.label(record["transaction"]["hash"], "important", note=record["incident"])
            start = end
    grimoire.ingest_records(records[start:])
    return list(firsts.values())


def tell(grimoire: Grimoire, groups: dict[str, list[Record]]) -> None:
    columns = ["hash", "alert", "signal_copycat"]
    parts = (p for s in range(grimoire.store.shards) for p in grimoire.store.scan(s, columns))
    rows = {row["hash"]: row for part in parts for row in part.to_pylist()}
    for name, records in groups.items():
        hits = [r for r in records if rows[r["transaction"]["hash"]]["signal_copycat"]]
        alerts = sum(rows[r["transaction"]["hash"]]["alert"] for r in records)
        told = (grimoire.explain(r["transaction"]["hash"], recall=False).reasons[0] for r in hits)
        own = sum(f"({r.get('incident')})" in why for r, why in zip(hits, told, strict=True))
        print(
            f"{name:24} {len(hits):3} of {len(records):6,} recall a case, "
            f"{own:2} their own incident's; {alerts:3} alert"
        )


def tell_by_fingerprint(grimoire: Grimoire, groups: dict[str, list[Record]]) -> None:
    """For comparison: the nearest earlier case, with a bar that 1 ordinary row in 10,000 passes."""
    parts = grimoire.store.scan(0, ["hash", "seq", "features"])
    rows = {row["hash"]: row for part in parts for row in part.to_pylist()}
    cases = [rows[record["transaction"]["hash"]] for record in groups["an incident's first"]]
    vectors = np.array([vector_of(case["features"]) for case in cases])
    seqs = np.array([case["seq"] for case in cases])

    def nearest(record: Record) -> float:
        row = rows[record["transaction"]["hash"]]
        return cosine(vectors, vector_of(row["features"])).max(initial=0, where=seqs < row["seq"])

    found = {name: np.array(list(map(nearest, records))) for name, records in groups.items()}
    bar = np.quantile(found["ordinary"], 1 - 1e-4, method="higher")
    for name, cosines in found.items():
        print(f"{name:24} {sum(cosines > bar):3} by fingerprint alone, at a cosine over {bar:.2f}")


def main() -> None:
    records, names = mainnet_records(traced=True), Names()
    height, time = int(records[-1]["receipt"]["blockNumber"], 16), records[-1]["timestamp"]
    with tempfile.TemporaryDirectory() as folder:
        parent, heir = (Grimoire(Path(folder, name), config=GolemConfig()) for name in "ab")
        firsts = taught(parent, records)
        copies = [
            copy_of(first, names, height + 300 * n, time + 3600 * n)
            | {"incident": first["incident"]}
            for n, first in enumerate(firsts, 1)
        ]
        parent.ingest_records(copies)
        ordinary = [record for record in records if "incident" not in record]
        later = [record for record in records if "incident" in record and record not in firsts]
        groups = {"ordinary": ordinary, "an incident's first": firsts, "its later ones": later}
        groups["made copies"] = copies
        tell(parent, groups)
        tell_by_fingerprint(parent, groups)
        parent.export_legacy(Path(folder, "legacy"))
        heir.import_legacy(Path(folder, "legacy"))
        heir.ingest_records(ordinary + copies)
        tell(heir, {"in an heir, ordinary": ordinary, "in an heir, made copies": copies})
