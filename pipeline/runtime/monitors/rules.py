"""The monitors of the settings, checked and made ready to match."""

import hashlib
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, reduce
from operator import or_

from pipeline.core.config import GolemConfig
from pipeline.core.config.monitors import MonitorConfig
from pipeline.core.durations import seconds_of
from pipeline.core.errors import ConfigError, UsageError
from pipeline.core.taint import redact_urls, terminal_safe
from pipeline.evm.kinds import kind_named
from pipeline.evm.names import Names
from pipeline.evm.transfers import Asset
from pipeline.runtime.monitors.arguments import Named
from pipeline.runtime.monitors.lookup import ANY, CHANGE, EVENT, MONEY, Lookup
from pipeline.runtime.monitors.spelling import checked_address, checked_hex
from pipeline.runtime.notify.targets import target_names
from storage import QueryError, Store
from storage.types.values import NewRows

HASH_COLUMNS = ("hash", "tx_hash")
_ADDRESS = re.compile(r"(?:([0-9]{1,18}):)?(0x[0-9a-f]{40})", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True, eq=False)
class Rule:
    config: MonitorConfig
    places: frozenset[tuple[int | None, str]]  # each address, with its chain if it names one
    window: int | None  # seconds
    named: Named | None
    kinds: frozenset[str]
    sql: str | None
    assets: dict[int | None, str | None]  # the token of `outflow` by chain; None is the coin

    @property
    def name(self) -> str:
        return self.config.name

    @cached_property
    def key(self) -> bytes:
        """Names its stored state."""
        return _digest(self.name)

    @cached_property
    def window_key(self) -> bytes:
        """Names its windows, which start afresh if it comes to count something else."""
        return _digest(repr((self.name, sorted(map(str, self.places)), self.config.token)))

    @cached_property
    def meanings(self) -> int:
        """Say which touches of its addresses could make it fire."""
        own = self.config
        return (
            ANY * bool(own.function or own.kind or own.min_score or own.sql)
            | MONEY * bool(own.outflow_usd or own.outflow)
            | CHANGE * own.control
            | EVENT * bool(own.event)
        )

    @cached_property
    def _addresses(self) -> dict[int, frozenset[str]]:
        return {}

    def addresses(self, chain_id: int) -> frozenset[str]:
        if chain_id not in self._addresses:
            own = (address for chain, address in self.places if chain in (None, chain_id))
            self._addresses[chain_id] = frozenset(own)
        return self._addresses[chain_id]

    def asset(self, chain_id: int, names: Names) -> Asset | None:
        """Give what `outflow` counts on a chain."""
        if (self.config.token or "").strip().lower() == names.chain(chain_id).native.lower():
            return Asset(None)
        for chain in (chain_id, None):
            if chain in self.assets:
                token = self.assets[chain]
                return Asset(None if token == names.chain(chain_id).wrapped else token)
        return None

    def raw_limit(self, decimals: int) -> int:
        return max(int(Decimal(str(self.config.outflow)).scaleb(decimals)), 1)


class Rules:
    """Raises `ConfigError`, with the file and the monitor, for the first that is wrong."""

    def __init__(self, config: GolemConfig, store: Store) -> None:
        self.names = Names(config, store)
        self.all: list[Rule] = []
        self.by_address: dict[str, list[Rule]] = {}
        taken = set()
        for section in config.monitors:
            try:
                if section.name in taken:
                    raise ValueError("another monitor has this name")
                rule = _compiled(section, config, self.names, store)
            except (ValueError, UsageError, QueryError) as error:
                place = f"{config.source.path or 'settings'}: monitor {section.name!r}"
                raise ConfigError(terminal_safe(f"{place}: {error}")) from None
            taken.add(section.name)
            self.all.append(rule)
            for address in {address for _, address in rule.places}:
                self.by_address.setdefault(address, []).append(rule)
        wanted = {
            address: reduce(or_, (rule.meanings for rule in rules))
            for address, rules in self.by_address.items()
        }
        named = (rule.named for rule in self.all if rule.named)
        self.lookup = Lookup(wanted, {key for each in named for key in each.keys})


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()


def _compiled(section: MonitorConfig, config: GolemConfig, names: Names, store: Store) -> Rule:
    _check_keys(section)
    for name in section.notify:
        if name not in (known := target_names(config)):
            others = f"there are {', '.join(known)}" if known else "add a [notify.NAME] section"
            raise ValueError(f"no destination is called {redact_urls(name)!r}; {others}")
    window = None if section.window is None else seconds_of(section.window)
    if window == 0:
        raise ValueError("window must be a second or longer")
    kind, text = ("event", section.event) if section.event else ("function", section.function)
    kinds = [section.kind] if isinstance(section.kind, str) else section.kind
    rule = Rule(
        section,
        places=frozenset(_place(text, "addresses") for text in section.addresses),
        window=window,
        named=Named(kind, text, section.where, names) if text else None,
        kinds=frozenset(kind_named(text).value for text in kinds),
        sql=_checked_sql(section.sql, store) if section.sql else None,
        assets=_assets(section.token, names) if section.outflow else {},
    )
    if section.outflow and not section.outflow_usd:
        for chain_id in sorted({chain for chain, _ in rule.places if chain is not None}):
            if rule.asset(chain_id, names) is None:
                raise ValueError(
                    f"token: {section.token!r} names no token of chain {chain_id}, so no outflow "
                    "there could fire; give its address on that chain"
                )
    return rule


def _check_keys(section: MonitorConfig) -> None:
    has_outflow, named = section.outflow_usd or section.outflow, section.event or section.function
    on_addresses = section.control or has_outflow or named or section.kind or section.min_score
    if not on_addresses and not section.sql:
        raise ValueError(
            "it has no condition; set control, outflow_usd, outflow, event, function, kind, "
            "min_score or sql"
        )
    for is_wrong, problem in (
        (on_addresses and not section.addresses, "it needs addresses; only sql does without"),
        (section.window is not None and not has_outflow, "window needs outflow_usd or outflow"),
        (section.token is not None and not section.outflow, "token needs outflow"),
        (section.where is not None and not named, "where needs an event or a function"),
        (section.event and section.function, "give event and function a monitor each"),
    ):
        if is_wrong:
            raise ValueError(problem)


def _place(text: str, key: str) -> tuple[int | None, str]:
    if not (found := _ADDRESS.fullmatch(text.strip())):
        raise ValueError(
            f"{key}: {redact_urls(text)[:80]!r} is no address; write 0x and 40 hex digits, "
            'after a chain id if it is for one chain, as in "8453:0x…"'
        )
    return int(found[1]) if found[1] else None, checked_address(found[2], key)


def _assets(token: str | None, names: Names) -> dict[int | None, str | None]:
    if token is None:
        return {None: None}
    if "0x" in token.lower():
        return dict([_place(token, "token")])
    symbol = token.strip().lower()
    found: dict[int | None, str | None] = {}
    for chain_id in sorted(names.chain_ids()):
        rows = names.token_rows(chain_id, ())
        listed = [row.address for row in rows if (row.symbol or "").lower() == symbol]
        if names.chain(chain_id).native.lower() == symbol:
            found[chain_id] = None
        elif len(listed) > 1:
            raise ValueError(f"several tokens of chain {chain_id} are {token!r}; give the address")
        elif listed:
            found[chain_id] = listed[0]
    if not found:
        raise ValueError(f"no listed token is called {token[:80]!r}; give its address")
    return found


def _checked_sql(text: str, store: Store) -> str:
    query = checked_hex(text, "sql").strip().rstrip(";")
    try:
        described = store.sql(f"DESCRIBE {query}", only=NewRows(0, 0, 0))
    except QueryError as error:
        raise ValueError(f"sql: {str(error).splitlines()[0]}") from None
    if not {row[0] for row in described.rows} & set(HASH_COLUMNS):
        raise ValueError("sql must give a column hash or tx_hash, which names the transaction")
    return query
