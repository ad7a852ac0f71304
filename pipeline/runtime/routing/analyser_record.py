"""A store's field memory: its key, its policy, who may report outcomes, and rows as vectors."""

import hashlib
import os
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import hdc
from hdc.memory.field import (
    FieldMemory,
    FieldPolicy,
    Outcome,
    Principal,
    SnapshotError,
    UpdateStatus,
    project,
)
from hdc.memory.field.embedding import Embedding
from pipeline.core.config.agent import RoutingConfig
from pipeline.core.errors import StoreError, UsageError
from pipeline.learning.labels.authors import is_model
from pipeline.runtime.routing.lmdb_store import LmdbFieldStore
from pipeline.runtime.routing.spending import Decision, Spending
from storage import Store
from storage.types.entries import BORING, IMPORTANT, LabelEntry

# Cosines. Unrelated transactions share common features, and so are not at zero.
SAME_FAMILY = 0.5
_RELATED = 0.3


def policy_of(settings: RoutingConfig) -> FieldPolicy:
    return FieldPolicy.for_stream(
        settings.outcome_interval_seconds,
        minimum_similarity=_RELATED,
        minimum_support=settings.minimum_support,
        cost_scale=settings.cost_scale_usd,
        hysteresis_margin=settings.hysteresis_margin,
    )


def embed(features: Sequence[int]) -> Embedding:
    return project(hdc.encode(np.array(features, np.uint64), np.array([0, len(features)]))[0])


def family_of(field: FieldMemory, embedding: Embedding) -> str:
    """Name the nearest family, or found one."""
    nearest = field.nearest_centroid(embedding, at_least=SAME_FAMILY)
    return (
        nearest or hashlib.blake2b(np.packbits(embedding > 0).tobytes(), digest_size=4).hexdigest()
    )


class AnalyserRecord:
    def __init__(self, settings: RoutingConfig, store: Store) -> None:
        self._settings = settings
        self._store = store
        self.lmdb = LmdbFieldStore(store.path / "runtime")
        self.spending = Spending(self.lmdb)

    @contextmanager
    def field(self) -> Iterator[FieldMemory]:
        """Give the field, and raise its errors as Golem's."""
        try:
            yield self._field
        except SnapshotError as error:
            raise StoreError(f"field memory: {error}") from error
        except ValueError as error:
            raise UsageError(str(error)) from error

    def report(
        self,
        row: Mapping[str, Any],
        analyser: str,
        *,
        reward: float,
        cost_usd: float,
        author: str,
        observed_at: float | None = None,
    ) -> tuple[UpdateStatus, str]:
        """`row` has chain_id, hash and features. Give the status and the row's family."""
        embedding = embed(row["features"])
        with self.field() as field:
            outcome = Outcome(
                centroid=family_of(field, embedding),
                embedding=embedding,
                analyser=analyser,
                reward=reward,
                cost=cost_usd,
                observed_at=time.time() if observed_at is None else observed_at,
                idempotency_key=f"{row['chain_id']}:{row['hash']}:{analyser}",
                proof=author,
            )
            return field.update(outcome), outcome.centroid

    def grade_verdicts(self) -> None:
        """Turn people's new labels on analysed transactions into outcomes."""
        if not self.lmdb.exists:
            return
        news = self._store.journal.read(LabelEntry, after=self.spending.graded_through)
        for each in news:
            if not isinstance(label := each.entry, LabelEntry) or is_model(label.author):
                continue
            decision = self.spending.decision(label.chain_id, label.hash)
            if decision and (reward := _reward(decision, label)):
                self.report(
                    msgspec.structs.asdict(label),
                    decision.analyser,
                    reward=reward,
                    cost_usd=min(decision.cost_usd, self._field.policy.max_cost),
                    author=label.author or "anonymous",
                    observed_at=each.time,
                )
        if news:
            self.spending.graded_through = news[-1].number

    @cached_property
    def _field(self) -> FieldMemory:
        key = self._settings.key
        return FieldMemory(
            self.lmdb,
            verifier=self._verify,
            key=key.reveal().encode() if key else self._stored_key(),
            clock=time.time,
            policy=policy_of(self._settings),
            cosine_step=SAME_FAMILY,
        )

    def _verify(self, outcome: Outcome) -> Principal | None:
        """Whoever can write to the store is believed about their name. No model grades itself."""
        author, listed = str(outcome.proof), self._settings.principals
        domain = listed.get(author) if listed or is_model(author) else "local"
        return Principal(author, domain) if domain else None

    def _stored_key(self) -> bytes:
        path = self.lmdb.folder / "field.key"
        with self.lmdb.transaction():  # so that two processes cannot each make one
            if not path.exists():
                _write_private(path, secrets.token_hex(32))
            return path.read_bytes().strip()


def _write_private(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _reward(decision: Decision, label: LabelEntry) -> float | None:
    """Another name for the transaction proves nothing: it may be a synonym."""
    if label.label == decision.label:
        return 1.0
    if decision.important is None:
        return None
    if label.label == BORING or label.mute:
        return -1.0 if decision.important else 1.0
    if label.label == IMPORTANT:
        return 1.0 if decision.important else -1.0
    return None
