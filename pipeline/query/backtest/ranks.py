"""Ranks incidents among the ordinary rows of a replay."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.query.backtest.incidents import Incidents
from pipeline.query.backtest.peers import FEATURE_COUNT, numeric_features, peer_scorers
from pipeline.query.backtest.replay import replay
from pipeline.query.backtest.results import IncidentRank
from storage import Store

Progress = Callable[[int], None]

_ROW = np.dtype([("score", np.float64), ("features", np.float32, FEATURE_COUNT)])
_CHUNK_ROWS = 500_000
_SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class _Ranked:
    """One listed transaction."""

    chain_id: int
    hash: str
    score: float
    alert: bool
    out_of: int
    ranks: dict[str, int]  # by ranking; "golem" is ours


def rank_incidents(
    store: Store, config: GolemConfig, incidents: Incidents, chain_id: int | None, tell: Progress
) -> list[IncidentRank]:
    """Replay each chain that holds a listed transaction. Best first; unstored incidents last."""
    listed = sorted({tx_hash for hashes in incidents.values() for tx_hash in hashes})
    stored = store.find(listed, chain_id=chain_id, columns=["chain_id", "hash"]).transactions
    ranked: dict[str, list[_Ranked]] = {}
    for chain in sorted(set(stored["chain_id"].to_pylist())):
        for row in _rank_chain(store, config, chain, pa.array(listed), tell):
            ranked.setdefault(row.hash, []).append(row)
    results = [_summed_up(name, hashes, ranked) for name, hashes in incidents.items()]
    return sorted(results, key=lambda r: ((r.rank or np.inf) / (r.out_of or 1), -(r.score or 0)))


def _rank_chain(
    store: Store, config: GolemConfig, chain_id: int, listed: pa.Array, tell: Progress
) -> list[_Ranked]:
    hashes, alerts, parts = [], [], [np.empty(0, _ROW)]
    # A month of Ethereum makes over a gigabyte of these rows, so they wait on disk.
    with tempfile.TemporaryFile() as ordinary:
        for facts, scored in replay(store, config, chain_id):
            rows = np.empty(len(facts), _ROW)
            rows["score"], rows["features"] = scored["score"].to_numpy(), numeric_features(facts)
            mine = pc.is_in(facts.transactions["hash"], listed).to_numpy()
            ordinary.write(rows[~mine].tobytes())
            parts.append(rows[mine])
            hashes += facts.transactions["hash"].filter(mine).to_pylist()
            alerts += scored["alert"].filter(mine).to_pylist()
            tell(len(facts))
        if not hashes:
            return []
        out_of, rows = ordinary.tell() // _ROW.itemsize + 1, np.concatenate(parts)
        ranks = _ranks(rows, ordinary, out_of)
    return [
        _Ranked(chain_id, tx_hash, score, alert, out_of, {k: int(v[at]) for k, v in ranks.items()})
        for at, (tx_hash, score, alert) in enumerate(
            zip(hashes, rows["score"].tolist(), alerts, strict=True)
        )
    ]


def _ranks(rows: NDArray[Any], ordinary: IO[bytes], total: int) -> dict[str, NDArray[np.int64]]:
    step = total // _SAMPLE_ROWS + 1
    sample = [chunk["features"][::step].copy() for chunk in _chunks(ordinary)]
    peers = peer_scorers(np.concatenate([*sample, rows["features"][::step]]))

    def scores(part: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {"golem": part["score"]} | {k: peer(part["features"]) for k, peer in peers.items()}

    own = scores(rows)
    ranks = {name: np.ones(len(rows), np.int64) for name in own}
    for chunk in _chunks(ordinary):
        for name, crowd in scores(chunk).items():
            ranks[name] += len(crowd) - np.searchsorted(np.sort(crowd), own[name])
    return ranks


def _chunks(file: IO[bytes]) -> Iterator[NDArray[Any]]:
    file.seek(0)
    while data := file.read(_CHUNK_ROWS * _ROW.itemsize):
        yield np.frombuffer(data, _ROW)


def _summed_up(name: str, hashes: list[str], ranked: dict[str, list[_Ranked]]) -> IncidentRank:
    missing = tuple(tx_hash for tx_hash in hashes if tx_hash not in ranked)
    rows = [row for tx_hash in hashes for row in ranked.get(tx_hash, ())]
    if not rows:
        return IncidentRank(incident=name, missing=missing)
    best = min(rows, key=lambda row: (row.ranks["golem"] / row.out_of, -row.score))
    same_chain = [row for row in rows if row.chain_id == best.chain_id]
    ranks = {ranking: min(row.ranks[ranking] for row in same_chain) for ranking in best.ranks}
    return IncidentRank(
        incident=name,
        chain_id=best.chain_id,
        hash=best.hash,
        rank=ranks["golem"],
        out_of=best.out_of,
        score=best.score,
        alert=any(row.alert for row in rows),
        alerted=tuple(row.hash for row in sorted(rows, key=lambda row: -row.score) if row.alert),
        gas_rank=ranks["gas"],
        log_count_rank=ranks["log_count"],
        isolation_forest_rank=ranks.get("isolation_forest"),
        missing=missing,
    )
