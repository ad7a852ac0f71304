"""What every verb is given: the settings, the store and the journal."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from pipeline.core.config import GolemConfig
from pipeline.core.errors import UsageError
from pipeline.learning.journal_progress import by_chain, require_whole_journal
from pipeline.runtime.engine.stores import golem_errors, open_store
from storage import Store
from storage.types.entries import Entry, Journalled

if TYPE_CHECKING:
    from pipeline.runtime.extensions.host import ToolboxFactory

# A running writer takes up a label within a second or two.
_PATIENCE_SECONDS = 5


class Access:
    def __init__(
        self,
        config: GolemConfig,
        toolbox: "ToolboxFactory",
        data_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        if data_dir is not None:
            section = msgspec.structs.replace(config.store, data_dir=os.fspath(data_dir))
            config = msgspec.structs.replace(config, store=section)
        self.config = config
        self.toolbox = toolbox
        self._store: Store | None = None

    @property
    def store(self) -> Store:
        """The store, which reads as empty until some process creates it."""
        if self._store is None or not self._store.exists:
            with golem_errors():
                self._store = open_store(self.config)
        return self._store

    def writable_store(self) -> Store:
        if self._store is None or not self._store.exists:
            self._store = open_store(self.config, create=True)
        return self._store

    def append(
        self, entries: Sequence[Entry], *, patience: float | None = _PATIENCE_SECONDS
    ) -> list[Journalled]:
        """Append to the journal, and see the entries applied."""
        from pipeline.runtime.engine.entries import settle

        store = self.writable_store()
        require_whole_journal(store)
        try:
            appended = [store.journal.append(entry) for entry in entries]
        except msgspec.ValidationError as error:
            raise UsageError(f"an argument has the wrong type: {error}") from None
        if appended:
            settle(store, self.config, appended[-1].number, patience=patience)
        return appended

    def learned(self, learner: str) -> dict[int, dict[str, bytes]]:
        """Give a learner's last checkpoint by chain; of a spread chain, its first shard's."""
        return dict(reversed(self.learned_by_shard(learner)))

    def learned_by_shard(self, learner: str) -> list[tuple[int, dict[str, bytes]]]:
        """Give each chain's id with its checkpoint, once for each shard that it is spread over."""
        store = self.store
        return [
            (chain_id, states[learner])
            for shard in range(store.shards)
            for chain_id, states in by_chain(store.checkpoint(shard)).items()
            if learner in states
        ]
