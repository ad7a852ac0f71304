"""A run: what look-alike search needs to know of a stretch of rows, without reading them."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from storage.index.postings import Keys, Narrow, Postings, narrowed
from storage.types.batch import Indices

ROW_COLUMNS = (
    "seq",
    "chain_id",
    "block_number",
    "from_address",
    "to_address",
    "behaviour_id",
    "features",
    "contracts",
)
NO_PARTY = 0

_PLAIN = ("seqs", "chains", "heights", "senders", "feature_rows", "spans")
_POSTINGS = ("behaviours", "callees", "contracts", "features")


def profiles_of(rows: pa.Table) -> pa.Table:
    """Reduce stored rows to `ROW_COLUMNS`, with 64-bit keys in place of the two addresses."""
    kept = {name: rows[name] for name in ROW_COLUMNS if not name.endswith("_address")}
    numbers = {name: rows[name].cast(pa.int64()) for name in ("seq", "chain_id", "block_number")}
    lists = {name: rows[name].cast(pa.list_(pa.uint64())) for name in ("features", "contracts")}
    parties = {"sender": _keys(rows["from_address"]), "callee": _keys(rows["to_address"])}
    return pa.table(kept | numbers | lists | parties)


def _keys(addresses: pa.ChunkedArray) -> Keys:
    if not len(addresses):
        return np.empty(0, np.uint64)
    text = addresses.fill_null("0x" + "0" * 40).cast(pa.binary())
    digits = pc.binary_slice(text, 2, 42).cast(pa.binary(40)).combine_chunks()
    words = np.frombuffer(digits.buffers()[1], "<u8", 5 * len(digits), 40 * digits.offset)
    keys = np.zeros(len(digits), np.uint64)
    for part in words.reshape(-1, 5).T:
        keys = (keys ^ part) * np.uint64(0xBF58476D1CE4E5B9)
        keys ^= keys >> np.uint64(31)
    return np.where(np.asarray(addresses.is_null()), np.uint64(NO_PARTY), keys | np.uint64(1))


@dataclass(frozen=True, eq=False)
class Run:
    """Rows in arrival order. `features` belong to behaviour slots, the other postings to rows."""

    seqs: Narrow
    chains: Narrow
    heights: Narrow
    senders: Keys
    feature_rows: Narrow  # for each feature slot, the rows that have it
    spans: Indices  # flat quadruples: chain, lowest height, highest height, rows
    behaviours: Postings
    callees: Postings
    contracts: Postings
    features: Postings

    def __len__(self) -> int:
        return len(self.seqs)

    @classmethod
    def of(cls, profiles: pa.Table) -> "Run":
        seqs = profiles["seq"].to_numpy()
        if (seqs[1:] < seqs[:-1]).any():
            profiles = profiles.take(np.argsort(seqs))
        column = {name: profiles[name].combine_chunks() for name in profiles.column_names}
        behaviours = Postings.of(column["behaviour_id"])
        features = Postings.of(column["features"].take(behaviours.owners[behaviours.starts[:-1]]))
        repeats = behaviours.counts(np.arange(len(behaviours.keys)))
        lengths = features.lengths()
        chains, heights = column["chain_id"].to_numpy(), column["block_number"].to_numpy()
        return cls(
            seqs=narrowed(column["seq"].to_numpy()),
            chains=narrowed(chains),
            heights=narrowed(heights),
            senders=column["sender"].to_numpy(),
            feature_rows=narrowed(np.bincount(features.slots, np.repeat(repeats, lengths))),
            spans=_spans(chains, heights),
            behaviours=behaviours,
            callees=Postings.of(column["callee"]),
            contracts=Postings.of(column["contracts"]),
            features=features,
        )

    def profiles(self, rows: Indices) -> pa.Table:
        """Give back the chosen rows, as `profiles_of` made them."""
        slots, repeats = np.unique(self.behaviours.slots[rows], return_inverse=True)
        return pa.table(
            {
                "seq": self.seqs[rows].astype(np.int64),
                "chain_id": self.chains[rows].astype(np.int64),
                "block_number": self.heights[rows].astype(np.int64),
                "behaviour_id": self.behaviours.keys_of(rows),
                "features": self.features.keys_of(slots.astype(np.int64)).take(repeats),
                "contracts": self.contracts.keys_of(rows),
                "sender": self.senders[rows],
                "callee": self.callees.keys_of(rows),
            }
        )

    def first_seqs(self) -> Indices:
        """For each behaviour slot, the arrival number of its first row here."""
        return self.seqs[self.behaviours.owners[self.behaviours.starts[:-1]]].astype(np.int64)

    def vectors(self, slots: Indices) -> Keys:
        """Encode the fingerprints of these behaviour slots."""
        import hdc

        features = self.features.keys_of(slots)
        return hdc.encode(features.values.to_numpy(), features.offsets.to_numpy())

    def save(self, path: Path) -> None:
        """Write an Arrow file of one row, whose every column is a list: one of the arrays."""
        arrays: dict[str, NDArray[Any]] = {name: getattr(self, name) for name in _PLAIN}
        for name in _POSTINGS:
            arrays |= {f"{name}.{part}": array for part, array in vars(getattr(self, name)).items()}
        lists = {name: pa.ListArray.from_arrays([0, len(a)], a) for name, a in arrays.items()}
        batch = pa.record_batch(lists)
        with path.open("wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)

    @classmethod
    def load(cls, path: Path) -> "Run":
        """Map the file; only the pages that a query touches are ever read."""
        with pa.memory_map(str(path)) as file:
            batch = pa.ipc.open_file(file).get_batch(0)
        arrays = {name: batch[name].values.to_numpy() for name in batch.schema.names}
        for name in _POSTINGS:
            parts = {part.name: arrays.pop(f"{name}.{part.name}") for part in fields(Postings)}
            arrays[name] = Postings(**parts)
        return cls(**arrays)


def _spans(chains: Indices, heights: Indices) -> Indices:
    groups = pa.table({"chain": chains, "height": heights}).group_by("chain", use_threads=False)
    table = groups.aggregate([("height", "min"), ("height", "max"), ("height", "count")])
    names = ("chain", "height_min", "height_max", "height_count")
    return np.column_stack([table[name].to_numpy() for name in names]).ravel()
