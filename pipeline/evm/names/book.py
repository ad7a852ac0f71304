"""The book of names: the shipped ones, and the user's over them."""

from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import ZERO_ADDRESS, Chain, Chains
from pipeline.evm.facts.features import FeatureType, describe, split
from pipeline.evm.names.lists import Place, Token, read_abis, read_protocols, read_tokens
from pipeline.evm.names.signatures import Signature
from pipeline.evm.names.tokens import TokenRow, TokenStore, skeleton, unlisted_row
from pipeline.evm.names.units import rounded_units, short_hex
from storage.files.folds import Cases
from storage.types.values import Token as StoredToken

_SHIPPED = Path(__file__).parent / "shipped"
_TOPIC_START = 9  # characters; no feature keeps fewer

T = TypeVar("T")


class Names:
    """Looks up lower-case 0x text. Each kind of list is read when first needed.

    With a `store`, it also knows what unlisted tokens say of themselves, and the names that users
    gave addresses. That is for wording only: whatever scores must make its `Names` without one.
    If it serves just `one_answer`, it asks the store about each token only once.

    >>> names = Names()
    >>> names.function("0xa9059cbb")
    'transfer'
    >>> names.amount(1, "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48", 2_340_000 * 10**6)
    '2.34M USDC'
    """

    def __init__(
        self,
        config: GolemConfig | None = None,
        store: TokenStore | None = None,
        *,
        one_answer: bool = False,
    ) -> None:
        self._store = store
        self._unlisted = cache(self._ask_store) if one_answer else self._ask_store
        self._skeletons: dict[int, set[str]] = {}
        self._settings = (config or GolemConfig()).names

    def chain(self, chain_id: int) -> Chain:
        return self.chains[chain_id]

    def function(self, selector: str | None) -> str | None:
        found = self._signatures.get(selector or "")
        return found[0].name if found else None

    def event(self, topic0: str | None) -> str | None:
        """Name an event by its first topic, or by the start of it that a feature keeps."""
        if not topic0:
            return None
        alike = self._topics_by_start.get(topic0[:_TOPIC_START], ())
        found = (self._signatures[key] for key in alike if key.startswith(topic0))
        return next((layouts[0].name for layouts in found), None)

    @cached_property
    def _topics_by_start(self) -> dict[str, list[str]]:
        topics: dict[str, list[str]] = {}
        for key in self._signatures:
            if len(key) == 66:
                topics.setdefault(key[:_TOPIC_START], []).append(key)
        return topics

    def layouts(self, topic0: str | None) -> list[Signature]:
        """List the events with this topic, the user's first. They differ in what is indexed."""
        return self._signatures.get(topic0 or "", [])

    def signatures(self) -> list[Signature]:
        """List all known events and functions; of those with one key, the user's come first."""
        return [each for layouts in self._signatures.values() for each in layouts]

    def feature(self, packed: int) -> str:
        """Say a behaviour's feature in words."""
        words = describe(packed, selector_name=self.function, event_name=self.event)
        kind, detail = split(int(packed))
        # A feature belongs to no chain, so the unit has no name.
        return f"{words} in the native unit" if kind == FeatureType.VALUE and detail else words

    def token(self, chain_id: int, address: str | None) -> Token | None:
        """Look a token up. An address of None is the chain's native unit."""
        if address is None:
            return Token(self.chain(chain_id).native, self.chain(chain_id).decimals)
        if listed := _look_up(self._tokens, chain_id, address):
            return listed
        row = self._unlisted(chain_id, address)
        if row is None or row.symbol is None or row.decimals is None:
            return None
        return Token(row.symbol, row.decimals)

    def chain_ids(self) -> set[int]:
        """Give the chains that have a profile or a listed token."""
        listed = {chain for book in self._tokens for chain, _ in book if chain is not None}
        return listed | {chain.id for chain in self.chains}

    def token_rows(
        self, chain_id: int, stored: Iterable[StoredToken] | None = None
    ) -> list[TokenRow]:
        """List a chain's tokens: the listed ones, and the store's or else those of `stored`."""
        if stored is None:
            stored = self._store.tokens(chain_id).values() if self._store else ()
        rows = {told.address: self._row(chain_id, told) for told in stored}
        for address, token in self._listed(chain_id).items():
            name = rows[address].name if address in rows else None
            rows[address] = TokenRow(chain_id, address, token.symbol, token.decimals, name)
        return [rows[address] for address in sorted(rows)]

    def protocol(self, chain_id: int, address: str | None) -> str | None:
        return _look_up(self._protocols, chain_id, address or "")

    def name(self, chain_id: int, address: str | None) -> str | None:
        """Give the name that a user gave, else the protocol's name or the token's symbol."""
        if address is None:
            return None
        given = self._store.address_names() if self._store else {}
        if name := given.get((chain_id, address)) or given.get((None, address)):
            return name
        token = _look_up(self._tokens, chain_id, address)
        if listed := self.protocol(chain_id, address) or (token.symbol if token else None):
            return listed
        row = self._unlisted(chain_id, address)
        # Any contract can choose its symbol, so the word keeps it from passing for a protocol.
        return f"token {row.symbol}" if row and row.symbol else None

    def address(self, chain_id: int, address: str) -> str:
        """Name an address for a sentence: by its name, else by its two ends."""
        if address == ZERO_ADDRESS:
            return "the zero address"
        return self.name(chain_id, address) or short_hex(address)

    def party(self, chain_id: int, address: str) -> str:
        """A protocol has many contracts, so a party keeps its address beside its name."""
        name = self.address(chain_id, address)
        return name if name == short_hex(address) else f"{name} ({short_hex(address)})"

    def case(self, prefix: str) -> str:
        """Tell of the transaction marked important whose hash begins so."""
        cases = self._store.cases() if self._store else Cases()
        for case in reversed(cases.all()):
            if case.hash.startswith(prefix):
                who = "" if case in cases.own.values() else " in an earlier store"
                return f"{case.hash}, marked important{who}{f' ({case.note})' if case.note else ''}"
        return f"{prefix}…, which was marked important at the time"

    def is_listed(self, chain_id: int, address: str) -> bool:
        """Say whether a list has it as a token or as a protocol's contract."""
        return bool(self.protocol(chain_id, address) or _look_up(self._tokens, chain_id, address))

    def amount(self, chain_id: int, token: str | None, amount: int | float) -> str:
        """Round an amount of base units for a sentence. A token of None is the native unit."""
        known = self.token(chain_id, token)
        if known is None:
            row = self._unlisted(chain_id, token or "")
            unit = row.symbol if row and row.symbol else short_hex(token or "")
            return f"{rounded_units(amount, 0)} unit{'s' * (amount != 1)} of {unit}"
        return f"{rounded_units(amount, known.decimals)} {known.symbol}"

    def contracts(self, chain_id: int) -> dict[str, str]:
        """Map every listed address of a chain to its name."""
        places = set[Place]().union(*self._protocols, *self._tokens)
        found = {address for chain, address in places if chain in (chain_id, None)}
        return {address: self.name(chain_id, address) or address for address in sorted(found)}

    def _listed(self, chain_id: int) -> dict[str, Token]:
        found = {a for book in self._tokens for chain, a in book if chain in (chain_id, None)}
        return {a: token for a in found if (token := _look_up(self._tokens, chain_id, a))}

    def _taken(self, chain_id: int) -> set[str]:
        if chain_id not in self._skeletons:
            symbols = [token.symbol for token in self._listed(chain_id).values()]
            self._skeletons[chain_id] = set(map(skeleton, [self.chain(chain_id).native, *symbols]))
        return self._skeletons[chain_id]

    def _ask_store(self, chain_id: int, address: str) -> TokenRow | None:
        told = self._store.tokens(chain_id, [address]).get(address) if self._store else None
        return self._row(chain_id, told) if told else None

    def _row(self, chain_id: int, told: StoredToken) -> TokenRow:
        chain = self.chain(chain_id)
        is_coin = told.address in (*chain.coin_loggers, *chain.coin_tokens, *chain.fee_logs)
        return unlisted_row(chain_id, told, () if is_coin else self._taken(chain_id))

    @cached_property
    def chains(self) -> Chains:
        return Chains(self._settings.chains)

    @cached_property
    def _signatures(self) -> dict[str, list[Signature]]:
        own = [signature for path in self._settings.abis for signature in read_abis(Path(path))]
        by_key: dict[str, list[Signature]] = {}
        for signature in dict.fromkeys([*own, *_shipped_signatures()]):
            by_key.setdefault(signature.key, []).append(signature)
        return by_key

    @cached_property
    def _tokens(self) -> tuple[dict[Place, Token], ...]:
        own = [read_tokens(Path(path)) for path in self._settings.token_lists]
        return (*own, _shipped_tokens())

    @cached_property
    def _protocols(self) -> tuple[dict[Place, str], ...]:
        inline: dict[Place, str] = {}
        for name, entries in self._settings.protocols.items():
            for entry in entries:
                chain, _, address = entry.rpartition(":")
                inline[int(chain) if chain else None, address.lower()] = name
        own = [read_protocols(Path(path)) for path in self._settings.protocol_lists]
        return (inline, *own, _shipped_protocols())


def _look_up(books: tuple[dict[Place, T], ...], chain_id: int, address: str) -> T | None:
    for book in books:
        found = book.get((chain_id, address)) or book.get((None, address))
        if found is not None:
            return found
    return None


@cache
def _shipped_signatures() -> list[Signature]:
    return read_abis(_SHIPPED / "signatures.txt")


@cache
def _shipped_tokens() -> dict[Place, Token]:
    return read_tokens(_SHIPPED / "tokens.csv")


@cache
def _shipped_protocols() -> dict[Place, str]:
    return read_protocols(_SHIPPED / "protocols.csv")
