"""One chain's stored transactions by address, and what they cannot show."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from pipeline.core.errors import NotFoundError, UsageError
from pipeline.evm.account.phrases import counted
from pipeline.evm.names import Names
from pipeline.evm.transaction import Row, unpack
from pipeline.query.investigation.dealing import Dealing
from storage import Store

_LISTED = ("block_number", "tx_index", "from_address", "nonce", "kind")
_LAST_HEIGHT = 2**62


def chain_of(store: Store, address: str, chain_id: int | None) -> int:
    """Find the one chain on which the store has seen an address."""
    chains = [chain for chain in store.heads() if chain_id in (None, chain)]
    if not chains:
        where = "" if chain_id is None else f" of chain {chain_id}"
        raise NotFoundError(f"the store holds no transactions{where}")
    if len(chains) > 1:
        found = (store.touching(address, chain_id=c, limit=1, columns=["chain_id"]) for c in chains)
        chains = [chain for one in found for chain in one.transactions["chain_id"].to_pylist()]
    if not chains:
        raise NotFoundError(f"no stored transaction of any chain touches {address}")
    if len(chains) > 1:
        raise UsageError(f"{address} is on chains {' and '.join(map(str, chains))}; name the chain")
    return chains[0]


class History:
    def __init__(self, store: Store, names: Names, chain_id: int) -> None:
        self.store, self.names, self.chain = store, names, names.chain(chain_id)
        self._read: dict[tuple[int, int], Dealing] = {}

    def listed(self, address: str, limit: int, way: int = 1, block: int | None = None) -> list[Row]:
        """List a few columns of the transactions that touch an address, from a block on or back."""
        blocks = None if block is None else (block, _LAST_HEIGHT) if way > 0 else (0, block)
        return self.store.touching(  # type: ignore[no-any-return]
            address,
            chain_id=self.chain.id,
            blocks=blocks,
            newest_first=way < 0,
            limit=limit,
            columns=_LISTED,
        ).transactions.to_pylist()

    def read(self, listed: Sequence[Row]) -> list[Dealing]:
        """Read listed rows whole, each once. One that a reorg has just taken is left out."""
        wanted: dict[int, list[int]] = defaultdict(list)
        for row in listed:
            if (row["shard"], row["seq"]) not in self._read:
                wanted[row["shard"]].append(row["seq"])
        for shard, seqs in wanted.items():
            for stored in unpack(self.store.fetch_rows(shard, seqs)):
                self._read[shard, stored.row["seq"]] = Dealing(stored, self.names)
        places = dict.fromkeys((row["shard"], row["seq"]) for row in listed)
        return [self._read[place] for place in places if place in self._read]

    def known(self, hashes: Iterable[str]) -> dict[str, Dealing]:
        """Give those of the transactions read so far that have these hashes."""
        wanted = set(hashes)
        return {one.row["hash"]: one for one in self._read.values() if one.row["hash"] in wanted}

    def called(self, addresses: Iterable[str | None]) -> dict[str, str]:
        """Say how to call each address: by its ends, after its name if it has one."""
        return {a: self.names.party(self.chain.id, a) for a in sorted(set(filter(None, addresses)))}

    def notes(self, used: Iterable[Dealing], block: int | None = None, way: int = 1) -> list[str]:
        """Say where the history ends, and what it lacks from a block on or back."""
        low, high = self._span
        notes = [f"The stored history of {self.chain.name} is blocks {low} to {high}."]
        if missing := self.missing(block, way):
            first, last = self._stretch(block, way)
            notes.append(
                f"Of blocks {first} to {last}, the store lacks {missing:,} in whole or in part, "
                "so transfers may be missing."
            )
        rows = {each.place: each.row for each in used}.values()
        if untraced := sum(row["call_count"] is None for row in rows):
            some = "" if untraced == len(rows) else f"{untraced:,} of "
            notes.append(
                f"There is no trace for {some}the {counted(len(rows), 'transaction')} read, "
                f"so {self.chain.native} paid inside calls is unseen."
            )
        if bare := sum(row["log_count"] is None for row in rows):
            notes.append(f"There is no receipt for {bare:,} of them, so their tokens are unseen.")
        return notes

    @cached_property
    def _span(self) -> tuple[int, int]:
        return self.store.span(self.chain.id) or (0, 0)

    def missing(self, block: int | None, way: int) -> int:
        """Count the blocks that are not stored whole, from a block on or back."""
        if self._is_unbroken:
            return 0
        first, last = self._stretch(block, way)
        return last - first + 1 - len(self.store.block_hashes(self.chain.id, first, last))

    def _stretch(self, block: int | None, way: int) -> tuple[int, int]:
        low, high = self._span
        return (low, high) if block is None else (block, high) if way > 0 else (low, block)

    @cached_property
    def _is_unbroken(self) -> bool:
        low, high = self._span
        return self.store.heads()[self.chain.id].blocks == high - low + 1
