"""`python -m tests.stores.make NAME` keeps a store in today's format, for later versions to open.

Run it once for each new format or encoder version. A kept store is never made again.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.sources.simulated import SimulatedChain
from tests.storage.rig import token, traced

HERE = Path(__file__).parent
# So that a few hundred rows bring ticks and alerts.
SMALL = {"clock.theta_min_rows": 10, "clock.delta_min_rows": 100, "triage.warm_up_rows": 100}
# The other views are worked out from these, and a later Golem may work them out better.
STORED = ("transactions", "logs", "calls", "blocks", "rejects", "alerts", "labels", "gaps")


def digest(grimoire, view, columns):
    rows = grimoire.sql(f"SELECT {', '.join(columns)} FROM {view} ORDER BY ALL")
    return [len(rows), hashlib.sha256(json.dumps(rows).encode()).hexdigest()]


def unpack(name, folder):
    """Put a kept store in a folder, and give what it held when it was made."""
    shutil.unpack_archive(HERE / f"{name}.tar.xz", folder)
    return json.loads((HERE / f"{name}.json").read_text())


def fill(grimoire):
    """Leave something in every tier and view, and an entry of each common kind in the journal."""
    chain = SimulatedChain(transactions_per_block=4, block_seconds=30)
    blocks = list(chain.blocks(110, incidents_at=[92, 100]))
    blocks[::3] = map(traced, blocks[::3])
    grimoire.ingest_records([*blocks[:20], *blocks[22:104], {"chain_id": 1}, token("cold", "OLD")])
    first, second = (incident.hash for incident in chain.incidents)
    grimoire.label(first, "exploit", note="simulated")
    grimoire.label(second, "important")
    grimoire.label(blocks[0]["block"]["transactions"][0]["hash"], "noise", mute=True)
    grimoire.watch(blocks[1]["block"]["transactions"][0]["from"])
    grimoire.record_outcome("simulated strategy", 0.75, regime="simulated calm")
    grimoire.vote(first, voter="simulated-rules", position="exploit")
    grimoire.field_record(first, "cheap", reward=1, author="simulated")
    grimoire.compact()
    grimoire.ingest_records([{"chain_id": chain.chain_id, "retract_above": 102}, *blocks[102:]])
    grimoire.ingest_records([token("cold", "NEW"), token("warm", "WARM"), traced(blocks[1])])
    return first


def main(name):
    if (HERE / f"{name}.json").exists():
        sys.exit(f"{name} is kept already")
    with tempfile.TemporaryDirectory() as folder:
        grimoire = Grimoire(folder, config=load_config(flags=SMALL))
        incident = fill(grimoire)
        views = {
            view: {"columns": list(columns), "digest": digest(grimoire, view, columns)}
            for view, columns in grimoire.store.schema().items()
            if view in STORED
        }
        tokens = {address: each.symbol for address, each in grimoire.store.tokens(1).items()}
        # These name this folder or this process, and are made again when needed.
        for path in [*Path(folder).rglob("*lock"), Path(folder) / "cold/views.sql"]:
            path.unlink()
        shutil.make_archive(str(HERE / name), "xztar", folder)
    held = {"incident": incident, "views": views, "tokens": tokens}
    (HERE / f"{name}.json").write_text(json.dumps(held) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
