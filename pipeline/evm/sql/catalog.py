"""Every view and macro that Golem adds to the store's own. Each may use those before it."""

from collections.abc import Callable
from functools import partial

from pipeline.evm.names import Names
from pipeline.evm.sql.macros import MACROS
from storage.sql.definitions import Definition, Makers

_VIEWS: dict[str, Callable[[Names], str]] = {}


def makers(names: Names) -> Makers:
    def view(name: str) -> list[Definition]:
        return [Definition(name, _VIEWS[name](names))]

    return {
        **{macro.name: partial(list, [macro]) for macro in MACROS},
        **{name: partial(view, name) for name in _VIEWS},
    }
