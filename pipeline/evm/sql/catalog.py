"""Every view and macro that Golem adds to the store's own. Each may use those before it."""

from collections.abc import Callable
from functools import cached_property, partial

from pipeline.core.config import GolemConfig
from pipeline.evm.names import Names
from pipeline.evm.sql import dex, events, macros, prices, tokens
from storage.read.reader import StoreReader
from storage.sql.definitions import Definition, Makers

_VIEWS: dict[str, Callable[[Names, StoreReader], str]] = {
    "tokens": tokens.tokens,
    "transfers": lambda names, _: tokens.transfers(names.chains),
    "prices": lambda names, _: prices.prices(names.chains),
    "dex_trades": lambda names, _: dex.dex_trades(names.chains),
    "event_signatures": lambda names, _: events.event_signatures(names.signatures()),
}


class Catalog:
    """What `Store` takes as its `definitions`."""

    def __init__(self, config: GolemConfig) -> None:
        self._names = Names(config)

    @cached_property
    def _events(self) -> list[Definition]:
        return list(events.event_macros(self._names.signatures()))

    def __call__(self, store: StoreReader) -> Makers:
        def view(name: str) -> list[Definition]:
            body = _VIEWS[name](self._names, store)
            return [Definition(name, body, of_transfers=name == "transfers")]

        return {
            **{name: partial(macros.macro, name) for name in macros.MACROS},
            f"{events.PREFIX}*": lambda: self._events,
            **{name: partial(view, name) for name in _VIEWS},
        }
