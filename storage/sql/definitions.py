"""Views and macros that the program hands to the store, made only when a query names them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

import msgspec

_WORD = re.compile(r"[\w$]+")
_LITERAL = re.compile(r"'[^']*'")


class Definition(msgspec.Struct, frozen=True):
    """A view; with `parameters`, a macro, whose body starts with TABLE if it gives rows.

    In a view `of_transfers`, each row comes from one transaction alone, has its chain, height,
    time and `tx_hash`, and has only addresses that it names in the columns `pruning.PARTIES`.
    """

    name: str
    body: str
    parameters: str | None = None
    of_transfers: bool = False

    @property
    def is_view(self) -> bool:
        return self.parameters is None

    def statement(self) -> str:
        if self.is_view:
            return f"CREATE OR REPLACE VIEW {self.name} AS {self.body};\n"
        return f"CREATE OR REPLACE MACRO {self.name}({self.parameters}) AS {self.body};\n"

    def words(self) -> set[str]:
        return words(_LITERAL.sub(" ", self.body))


# A key is the lower-case name that its function defines, or a prefix and * for a family.
Makers = Mapping[str, Callable[[], Sequence[Definition]]]


def words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


class Definitions:
    """A definition may use the store's own views and the definitions before it."""

    def __init__(self, load: Callable[[], Makers]) -> None:
        self._load = load

    @cached_property
    def _makers(self) -> Makers:
        return self._load()

    def all(self) -> list[Definition]:
        return [definition for make in self._makers.values() for definition in make()]

    def needed(self, names: Iterable[str]) -> list[Definition]:
        """Pick those with these names and all that they use, in an order fit to make them."""
        wanted, found = set(names), []
        for key in reversed(list(self._makers)):
            family = key.endswith("*") and any(name.startswith(key[:-1]) for name in wanted)
            if family or key in wanted:
                for definition in reversed(self._makers[key]()):
                    if definition.name.lower() in wanted:
                        found.append(definition)
                        wanted |= definition.words()
        return found[::-1]

    def singles(self) -> list[Definition]:
        """Give all but the families, which are macros and may be many."""
        return self.needed(key for key in self._makers if not key.endswith("*"))
