"""How often the best labelled look-alike from another sender has the query's protocol label.

The mainnet blocks are stored too, as distractors, and the match must be among the first 50.
"""

import gzip
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.query.lookalikes.candidates import Scope
from pipeline.query.lookalikes.results import CLOSE
from pipeline.query.lookalikes.search import Match, Search
from storage import Store
from tests.support import REAL_DATA

HITS = 50


@dataclass(frozen=True)
class Corpus:
    store: Store
    labels: dict[str, str]
    queries: list[str]  # those whose protocol has a second sender

    def matches(self, **options: Any) -> list[list[Match]]:
        search = Search(self.store, Scope(), other_senders=True, **options)
        return search.matches(self.store.find(self.queries).transactions, HITS)

    def verdicts(self, matches: list[list[Match]]) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """For each query, whether its best labelled match is right, and that one's similarity."""
        right, similarity = np.zeros(len(matches), np.bool_), np.full(len(matches), np.nan)
        for place, (query, found) in enumerate(zip(self.queries, matches, strict=True)):
            if best := next((hit for hit in found if hit.row["hash"] in self.labels), None):
                right[place] = self.labels[best.row["hash"]] == self.labels[query]
                similarity[place] = best.similarity
        return right, similarity


@contextmanager
def labelled_corpus() -> Iterator[Corpus]:
    protocols = REAL_DATA / "labelled/protocols.jsonl.gz"
    with gzip.open(protocols) as lines:
        records = [json.loads(line) for line in lines]
    labels = {record["transaction"]["hash"]: record["label"] for record in records}
    senders: dict[str, set[str]] = {}
    for record in records:
        senders.setdefault(record["label"], set()).add(record["transaction"]["from"])
    with tempfile.TemporaryDirectory() as folder:
        grimoire = Grimoire(folder, config=GolemConfig())
        grimoire.ingest(REAL_DATA / "blocks/mainnet.jsonl.gz", protocols)
        grimoire.compact()
        queries = [query for query, label in labels.items() if len(senders[label]) > 1]
        yield Corpus(grimoire.store, labels, queries)


def agreement(found: list[list[Match]], exact: list[list[Match]]) -> float:
    """The share of the first ten matches that are as similar as the true tenth."""
    pairs = zip(found, exact, strict=True)
    return float(np.mean([hit.similarity >= e[9].similarity for f, e in pairs for hit in f[:10]]))


def main() -> None:
    if not REAL_DATA.is_dir():
        sys.exit("the real chain data is not in ../shared/data")
    with labelled_corpus() as corpus:
        exact, indexed = corpus.matches(), corpus.matches(exact_rows=0)
        routes = {
            "every row compared": exact,
            "the index's candidates": indexed,
            "behaviour alone": corpus.matches(addresses=False),
        }
        print(f"Best match has the label, of {len(corpus.queries)} queries")
        for name, matches in routes.items():
            print(f"  {name:24} {corpus.verdicts(matches)[0].mean():.3f}")
        print(f"The candidates hold {agreement(indexed, exact):.3f} of the true first ten")
        right, similarity = corpus.verdicts(exact)
        for low, high in pairwise((0, 0.1, CLOSE, 0.6, 1)):
            band = (similarity > low) & (similarity <= high)
            print(f"Similarity {low} to {high}: {right[band].mean():.2f} of {band.sum()} right")
