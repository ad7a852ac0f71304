"""Walk the sections' types: check values one by one, so that an error can name its key."""

import difflib
import math
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from pipeline.core.config.root import GolemConfig
from pipeline.core.config.source import Source
from pipeline.core.errors import ConfigError
from pipeline.core.taint import Secret, terminal_safe

Key = tuple[str, ...]
SEQUENCES = (list, tuple, set, frozenset)
_TOML_WORDS = {
    "`str`": "text in quotes",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a list in [brackets], or tables in [[double brackets]]",
    "`object`": "a table",
}


@dataclass(frozen=True)
class Origin:
    """A file, a variable or "flag". Relative paths start at `folder`."""

    name: str
    folder: Path = Path()

    def error(self, problem: str) -> ConfigError:
        return ConfigError(terminal_safe(f"{self.name}: {problem}"))


def unwrap(annotation: Any) -> tuple[Any, list[Any]]:
    """Strip `| None` and `Annotated`; give the bare type and the metadata."""
    kind, members = typing.get_origin(annotation), typing.get_args(annotation)
    if kind is typing.Annotated:
        bare, metadata = unwrap(members[0])
        return bare, [*metadata, *members[1:]]
    if kind in (typing.Union, types.UnionType) and len(members) == 2 and type(None) in members:
        return unwrap(next(member for member in members if member is not type(None)))
    return annotation, []


def is_section(bare: Any) -> bool:
    return isinstance(bare, type) and issubclass(bare, msgspec.Struct)


@cache
def fields_of(section: Any) -> dict[str, Any]:
    fields = msgspec.structs.fields(section)
    return {field.encode_name: field.type for field in fields if field.type is not Source}


def leaves(section: Any = GolemConfig, prefix: Key = ()) -> Iterator[tuple[Key, Any]]:
    """List every key that holds a value, with its type."""
    for name, annotation in fields_of(section).items():
        bare, _ = unwrap(annotation)
        if is_section(bare):
            yield from leaves(bare, (*prefix, name))
        else:
            yield (*prefix, name), annotation


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.0) -> str | None:
    folded = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word.lower().replace("-", "_"), folded, 1, cutoff)
    return folded[found[0]] if found else None


def decode_secret(kind: type, value: object) -> Secret:
    if kind is Secret and isinstance(value, Secret | str):
        return value if isinstance(value, Secret) else Secret(value)
    raise TypeError("Expected `str`")


def check(value: Any, annotation: Any, key: Key, origin: Origin) -> Any:
    """Give back `value` with its paths resolved, or raise `ConfigError`."""
    bare, metadata = unwrap(annotation)
    kind, members = typing.get_origin(bare), typing.get_args(bare)
    if is_section(bare) and isinstance(value, Mapping):
        fields = fields_of(bare)
        for name in value:
            if name not in fields:
                raise origin.error(_unknown((*key, name), fields))
        return {name: check(v, fields[name], (*key, name), origin) for name, v in value.items()}
    if kind in (dict, Mapping) and isinstance(value, Mapping):
        return {name: check(v, members[1], (*key, str(name)), origin) for name, v in value.items()}
    if kind in SEQUENCES and isinstance(value, SEQUENCES) and members[1:] in ((), (...,)):
        return [check(item, members[0], _item_key(key, item), origin) for item in value]
    value = str(value) if isinstance(value, Path) else value
    _check_leaf(value, annotation, key, origin)
    if value and any((getattr(meta, "extra", None) or {}).get("path") for meta in metadata):
        return _resolve(value, key, origin)
    return value


def _item_key(key: Key, item: object) -> Key:
    """Tell a table in a list from its neighbours by its name, if it has one."""
    name = item.get("name") if isinstance(item, Mapping) else None
    return (*key[:-1], f"{key[-1]}[{name!r:.60}]") if isinstance(name, str) else key


def _resolve(path: str, key: Key, origin: Origin) -> str:
    try:
        return str(origin.folder / Path(path).expanduser())
    except RuntimeError:
        raise origin.error(f"{'.'.join(key)}: no home folder for {path!r}") from None


def _check_leaf(value: Any, annotation: Any, key: Key, origin: Origin) -> None:
    bare, _ = unwrap(annotation)
    try:
        if isinstance(value, float) and not math.isfinite(value):
            raise msgspec.ValidationError("Expected a finite number")
        msgspec.convert(value, annotation, dec_hook=decode_secret)
    except (msgspec.ValidationError, UnicodeError) as error:
        # A table, a list or a URL may hold a secret.
        shown = (
            bare is not Secret and isinstance(value, str | int | float) and "//" not in str(value)
        )
        setting = ".".join(key) + (f" = {value!r:.60}" if shown else "")
        raise origin.error(f"{setting}: {_expectation(bare, str(error))}") from None


def _expectation(bare: Any, message: str) -> str:
    if typing.get_origin(bare) is Literal:
        return f"expected one of {', '.join(map(repr, typing.get_args(bare)))}"
    message = message.replace(" | null", "").partition(", got")[0]
    for word, plain in _TOML_WORDS.items():
        message = message.replace(word, plain)
    return message[:1].lower() + message[1:]


def _unknown(key: Key, siblings: Iterable[str]) -> str:
    """Suggest a near key of the same table, else this very key in another, else the nearest."""
    *table, name = key
    known = [".".join(leaf) for leaf, _ in leaves()]
    elsewhere = [leaf for leaf in known if leaf.endswith(f".{name}")]
    close = nearest(name, siblings, 0.7)
    if close is None and elsewhere:
        suggestion = elsewhere[0]
    else:
        suggestion = ".".join([*table, close or nearest(name, siblings) or ""])
    return f"unknown key {'.'.join(key)}; the nearest valid key is {suggestion}"
