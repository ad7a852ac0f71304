"""One shard's learned state: a model for each chain, and its place in the journal."""

from collections.abc import Callable, Mapping
from itertools import zip_longest

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import Chains
from pipeline.evm.facts.columns import Facts
from pipeline.learning.chain_model import ChainModel, Extra, ScoredSpan, score_table
from pipeline.learning.groundwork import Groundwork
from pipeline.learning.journal_progress import JournalProgress, by_chain
from pipeline.learning.kinds.kinds import with_kinds
from pipeline.learning.learner import Notice
from pipeline.learning.prices.price_file import read_prices
from pipeline.learning.prices.prices import Quotes
from pipeline.runtime.engine.report import ChainNotice
from storage import Batch, ShardWriter, Store
from storage.read.recovery import Recovery
from storage.types.batch import PRICE_SIGNAL, RecordKind
from storage.types.entries import Journalled

_SHOWN = ("memories/", "protocols/summary")
_EXTENSION_PREFIX = "signal_ext_"


class ShardModel:
    def __init__(self, store: Store, config: GolemConfig, checkpoint: Mapping[str, bytes]) -> None:
        read_prices(config)  # a bad file should stop the writer before its first row
        self._store = store
        self._config = config
        self._notices: list[ChainNotice] = []
        self.unsaved = False  # whether it has learned anything since its last snapshot
        self.progress = JournalProgress.of(checkpoint)
        self._chains: dict[int, ChainModel] = {}
        for chain_id, states in by_chain(checkpoint).items():
            self._chains[chain_id] = self._new_chain(chain_id)
            self._chains[chain_id].restore(states)

    @classmethod
    def recover(
        cls, store: Store, config: GolemConfig, writer: ShardWriter | Recovery
    ) -> "ShardModel":
        """Restore the checkpoint, and learn again, telling nobody, from the rows after it."""
        model = cls(store, config, writer.checkpoint())
        store.journal.reach(model.progress.applied)
        for logged in writer.since_checkpoint():
            model.learn_again(logged)
        return model

    def learn_again(self, stored: Batch) -> None:
        facts = Facts.of(stored, Chains(self._config.names.chains))
        fresh = np.ones(len(facts), np.bool_)
        self.score(self.price(Groundwork.of(facts), fresh), fresh, _logged_signals)
        self.take_notices()

    def price(self, work: Groundwork, fresh: NDArray[np.bool_]) -> Facts:
        """Give every row its prices and its kind, and learn from the fresh ones."""
        facts, told = work.facts, _signal_records(work.facts.batch, prices=True)
        for chain_id in sorted({*np.unique(facts.chain_id).tolist(), *told}):
            self._price_chain(chain_id, work.quotes, fresh, told.get(chain_id, []))
        own = ((c.kinds, fresh & (facts.chain_id == i)) for i, c in self._chains.items())
        return with_kinds(work.priced(), (each for each in own if each[1].any()))

    def _price_chain(
        self, chain_id: int, quotes: Quotes, fresh: NDArray[np.bool_], told: list[int]
    ) -> None:
        """Hear the price records at the positions `told` in their places among the rows."""
        prices, batch = self._chain(chain_id).prices, quotes.facts.batch
        rows = np.flatnonzero(quotes.facts.chain_id == chain_id)
        parts = np.split(rows, np.searchsorted(rows, batch.tx_offsets[told]))
        for part, position in zip_longest(parts, told):
            if len(part):
                prices.fill(quotes, part, fresh)
            if position is not None:
                (record,) = batch.records.slice(position, 1).to_pylist()
                prices.hear(msgspec.json.decode(record["signals"])["price"], record["timestamp"])
                self.unsaved = True

    def score(
        self, facts: Facts, fresh: NDArray[np.bool_], extra_signals: Callable[[Facts], Extra]
    ) -> pa.Table | None:
        """Score the fresh rows, hearing producers' signals in their places among them."""
        signals = _signal_records(facts.batch)
        chain_ids = {*np.unique(facts.chain_id[fresh]).tolist(), *signals}
        tables, rows = [], []
        for chain_id in sorted(chain_ids):
            own = fresh & (facts.chain_id == chain_id)
            own_facts = (
                facts if own.all() else Facts.of(facts.batch.filter_transactions(own), facts.chains)
            )
            extra = extra_signals(own_facts) if len(own_facts) else {}
            if spans := self._score_chain(chain_id, own_facts, extra, signals.get(chain_id, [])):
                tables.append(score_table(spans))
                rows.append(np.flatnonzero(own))
        if len(tables) <= 1:
            return tables[0] if tables else None
        joined = pa.concat_tables(tables, promote_options="default")
        return joined.take(np.argsort(np.concatenate(rows)))

    def _score_chain(
        self, chain_id: int, facts: Facts, extra: Extra, signals: list[int]
    ) -> list[ScoredSpan]:
        chain, batch, self.unsaved = self._chain(chain_id), facts.batch, True
        spans: list[ScoredSpan] = []
        start = 0
        for position in [*signals, None]:
            stop = len(facts) if position is None else int(batch.tx_offsets[position])
            if stop > start:
                part = {name: values[start:stop] for name, values in extra.items()}
                spans += chain.score(facts.slice(start, stop), part)
            if position is not None:
                (record,) = batch.records.slice(position, 1).to_pylist()
                chain.memories.hear(msgspec.json.decode(record["signals"]), record["timestamp"])
            start = stop
        return spans

    def apply(self, journalled: Journalled, seq: int) -> None:
        for _, chain in sorted(self._chains.items()):
            chain.apply(journalled.entry)
        self.progress.advance(journalled, seq)

    def take_notices(self) -> tuple[ChainNotice, ...]:
        notices = tuple(self._notices)
        self._notices.clear()
        return notices

    def snapshot(self) -> dict[str, bytes]:
        state, self.unsaved = self.progress.snapshot(), False
        for chain_id, chain in self._chains.items():
            state |= {f"{chain_id}/{key}": value for key, value in chain.snapshot().items()}
        return state

    def preview(self) -> dict[str, bytes]:
        """Give the small part of a snapshot that commands show."""
        return {
            f"{chain_id}/{key}": value
            for chain_id, chain in self._chains.items()
            for key, value in chain.snapshot().items()
            if key.startswith(_SHOWN)
        }

    def _chain(self, chain_id: int) -> ChainModel:
        if chain_id not in self._chains:
            chain = self._chains[chain_id] = self._new_chain(chain_id)
            for each in self._store.journal.read() if self.progress.applied else ():
                if each.number <= self.progress.applied:
                    chain.apply(each.entry)
        return self._chains[chain_id]

    def _new_chain(self, chain_id: int) -> ChainModel:
        def emit(notice: Notice) -> None:
            self._notices.append(ChainNotice(chain_id, notice))

        return ChainModel(self._config, chain_id, self._store.spread, emit)


def holds_signals(batch: Batch) -> bool:
    return bool(_signal_records(batch))


def _signal_records(batch: Batch, *, prices: bool = False) -> dict[int, list[int]]:
    """Give the positions of each chain's regime signals, or else of its prices."""
    positions: dict[int, list[int]] = {}
    for position in np.flatnonzero(batch.records["kind"].to_numpy() == RecordKind.SIGNALS).tolist():
        if batch.records["signals"][position].as_py().startswith(PRICE_SIGNAL) == prices:
            positions.setdefault(batch.records["chain_id"][position].as_py(), []).append(position)
    return positions


def _logged_signals(facts: Facts) -> Extra:
    """Give the extensions' signals as they were logged: the extensions may answer otherwise now."""
    rows = facts.transactions
    return {
        name.removeprefix("signal_"): np.array(rows[name].fill_null(np.nan), np.float32)
        for name in rows.column_names
        if name.startswith(_EXTENSION_PREFIX)
    }
