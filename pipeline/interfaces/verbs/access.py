"""What every verb shares: the settings, the store and the journal."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from pipeline.core.config import GolemConfig, load_config
from pipeline.core.errors import StoreError, UnavailableError, UsageError
from pipeline.evm.facts.features import ENCODER_VERSION
from pipeline.learning.journal_progress import by_chain
from pipeline.runtime.engine.controls import settle
from storage import JournalEntry, QueryError, ShardBusyError, StorageError, Store

# A running writer takes up a label within a second or two.
_CONTROL_PATIENCE_SECONDS = 5


def open_store(config: GolemConfig, *, create: bool = False) -> Store:
    return Store(
        Path(config.store.data_dir),
        encoder_version=ENCODER_VERSION,
        shards=config.store.shards,
        spread=config.store.spread,
        create=create,
    )


@contextmanager
def golem_errors() -> Iterator[None]:
    """Raise the store's errors as members of the one family that callers know."""
    try:
        yield
    except QueryError as error:
        raise UsageError(str(error)) from error
    except ShardBusyError as error:
        raise UnavailableError(str(error)) from error
    except StorageError as error:
        raise StoreError(str(error)) from error


def _translated(verb: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(verb)
    def yielding(*args: Any, **options: Any) -> Iterator[Any]:
        with golem_errors():
            yield from verb(*args, **options)

    return yielding if inspect.isgeneratorfunction(verb) else golem_errors()(verb)


class Access:
    def __init__(
        self, data_dir: str | os.PathLike[str] | None = None, *, config: GolemConfig | None = None
    ) -> None:
        config = config or load_config()
        if data_dir is not None:
            section = msgspec.structs.replace(config.store, data_dir=os.fspath(data_dir))
            config = msgspec.structs.replace(config, store=section)
        self.config = config
        self._store: Store | None = None

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _translated(member))

    @property
    def store(self) -> Store:
        """The store, which reads as empty until some process creates it."""
        if self._store is None or not self._store.exists:
            with golem_errors():
                self._store = open_store(self.config)
        return self._store

    def _writable_store(self) -> Store:
        if self._store is None or not self._store.exists:
            self._store = open_store(self.config, create=True)
        return self._store

    def _control(self, kind: str, body: dict[str, Any]) -> JournalEntry:
        return self._controls([(kind, body)])[0]

    def _controls(
        self,
        entries: list[tuple[str, dict[str, Any]]],
        *,
        patience: float | None = _CONTROL_PATIENCE_SECONDS,
    ) -> list[JournalEntry]:
        """Append to the journal, and see the entries applied."""
        store = self._writable_store()
        controls = [store.journal.append(kind, body) for kind, body in entries]
        if controls:
            settle(store, self.config, controls[-1].number, patience=patience)
        return controls

    def _learned(self, learner: str) -> dict[int, dict[str, bytes]]:
        """Give a learner's last checkpoint by chain; of a spread chain, its first shard's."""
        return dict(reversed(self._learned_by_shard(learner)))

    def _learned_by_shard(self, learner: str) -> list[tuple[int, dict[str, bytes]]]:
        """Give each chain's id with its checkpoint, once for each shard that it is spread over."""
        store = self.store
        return [
            (chain_id, states[learner])
            for shard in range(store.shards)
            for chain_id, states in by_chain(store.checkpoint(shard)).items()
            if learner in states
        ]
