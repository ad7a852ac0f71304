"""What the exports lacked, counted as they are joined and told once at the end."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pipeline.sources.exports.columns import LINE_BITS, Dataset
from pipeline.sources.exports.window import Origins
from storage.types.batch import Indices

NO_CHAIN = "neither the data nor the file name tells the chain; pass --chain (1 for Ethereum)"
_WITH_TRANSACTIONS = " (a node gives them if eth_getBlockByNumber is passed true)"


@dataclass
class _Alone:
    files: set[int] = field(default_factory=set)
    count: int = 0
    first: int | None = None
    last: int | None = None


class Tally:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._alone: dict[Dataset, _Alone] = {}
        self._chainless: set[int] = set()
        self._chains: set[int] = set()
        self._lacking: Counter[str] = Counter()

    def alone(self, dataset: Dataset, rows: pa.Table) -> None:
        """Count rows whose transactions were not found."""
        if len(rows):
            alone = self._alone.setdefault(dataset, _Alone())
            alone.files.update(np.unique(rows["arrival"].to_numpy() >> LINE_BITS).tolist())
            alone.count += len(rows)
            heights = rows["block_number"].drop_null().to_numpy()
            if len(heights):
                alone.first = int(heights.min(initial=alone.first or heights[0]))
                alone.last = int(heights.max(initial=alone.last or 0))

    def chainless(self, arrivals: Indices) -> None:
        self._chainless.update(np.unique(arrivals >> LINE_BITS).tolist())

    def joined(self, transactions: pa.Table, *, without_logs: int, partial: int) -> None:
        self._chains.update(transactions["chain_id"][:1].to_pylist())
        self._lacking["part of their logs"] += partial
        self._lacking["logs"] += without_logs - partial
        self._lacking["value"] += transactions["value"].null_count
        self._lacking["time"] += transactions["block_time"].null_count
        self._lacking["receipt"] += transactions["gas_used"].null_count

    def refusals(self) -> Iterator[tuple[str, str]]:
        """Yield each file that was left out for want of a chain id, with the cause."""
        return ((self._origins.names[file], NO_CHAIN) for file in sorted(self._chainless))

    def unused(self) -> Iterator[str]:
        for dataset, alone in self._alone.items():
            name, others = self._origins.names[min(alone.files)], len(alone.files) - 1
            where = f"{name} and {_counted(others, 'other files')}" if others else name
            span = (
                f"s {alone.first} to {alone.last}"
                if alone.first != alone.last
                else f" {alone.last}"
            )
            yield (
                f"{where}: {_counted(alone.count, dataset.value)} not stored, since the "
                f"transactions {'' if alone.first is None else f'of block{span} '}are missing; "
                f"ingest the transactions with the {dataset.value}, or before them"
                + (_WITH_TRANSACTIONS if dataset is Dataset.BLOCKS else "")
            )

    def warnings(self, chain_id: int | None) -> Iterator[str]:
        if chain_id is not None and (others := sorted(self._chains - {chain_id})):
            yield f"the data names chain {others[0]}, which was used in place of --chain {chain_id}"
        remedies = {
            "logs": "stored with logs unknown; ingest the logs, now or later, to complete them",
            "part of their logs": (
                "stored with logs unknown, since the logs file is filtered or has lost rows; "
                "ingest all the logs of their blocks to complete them"
            ),
            "receipt": "stored with gas used unknown; ingest the receipts to complete them",
            "value": "stored with no value, since the export gives none",
            "time": "stored with no time; ingest the blocks to complete them",
        }
        for lack, remedy in remedies.items():
            if count := self._lacking[lack]:
                yield f"{_counted(count, 'transactions')} {remedy}"


def _counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"
