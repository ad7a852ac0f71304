"""Lay the file, the environment and the flags over the defaults."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from pipeline.core.config.environment import CONFIG_VARIABLE, overrides
from pipeline.core.config.root import GolemConfig
from pipeline.core.config.schema import Key, Origin, check, decode_secret, leaves
from pipeline.core.config.source import Source, stamp_of
from pipeline.core.errors import ConfigError
from pipeline.core.taint import MASK, redact_urls
from pipeline.core.text import decode

Layer = tuple[dict[str, Any], Origin]
Flags = Mapping[str, object]
# Extensions' own settings have no types, so their names are all there is to go by.
_SECRET_NAME = r"(?i)(secret|passw|token$|key$|auth|credential)"


class Setting(msgspec.Struct, frozen=True):
    """A setting in force, fit to print: secrets and the private parts of URLs are masked."""

    key: str
    value: Any
    source: str  # "default", "flag", a variable's name, or a file


def load_config(path: Path | str | None = None, *, flags: Flags | None = None) -> GolemConfig:
    """Read the settings from `path`, else `$GOLEM_CONFIG`, else `./golem.toml` if there is one.

    `flags` maps "section.key" to a value; None leaves the key alone.
    """
    file = _file(path)
    source = Source(file.absolute(), stamp_of(file), flags) if file else Source()
    return msgspec.structs.replace(_build(list(_layers(path, flags))), source=source)


def list_settings(path: Path | str | None = None, *, flags: Flags | None = None) -> list[Setting]:
    """Give what `load_config` would, key by key, with where each value came from."""
    layers = list(_layers(path, flags))
    tables = msgspec.to_builtins(_build(layers), enc_hook=lambda _secret: MASK, str_keys=True)
    return [
        Setting(".".join(key), _masked(_lookup(tables, key)), _source(layers, key))
        for key, _ in leaves()
    ]


def _file(path: Path | str | None) -> Path | None:
    chosen = path or os.environ.get(CONFIG_VARIABLE)
    file = Path(chosen or "golem.toml")
    return file if chosen or os.path.lexists(file) else None


def _layers(path: Path | str | None, flags: Flags | None) -> Iterator[Layer]:
    tables: dict[str, Any] = {}
    if file := _file(path):
        tables = _read_file(file)
        yield tables, Origin(str(file), file.parent)
    destinations = tables["notify"] if isinstance(tables.get("notify"), dict) else ()
    for variable, key, value in overrides(os.environ, destinations):
        yield _single(key, value, variable)
    for name, value in (flags or {}).items():
        if value is not None:
            yield _single(tuple(name.split(".")), value, "flag")


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(path.read_bytes()))
    except OSError as error:
        raise ConfigError(f"cannot read the settings file {path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None


def _single(key: Key, value: Any, source: str) -> Layer:
    for name in reversed(key):
        value = {name: value}
    return value, Origin(source)


def _build(layers: list[Layer]) -> GolemConfig:
    merged: dict[str, Any] = {}
    for tables, origin in layers:
        _merge(merged, check(tables, GolemConfig, (), origin))
    try:
        return msgspec.convert(merged, GolemConfig, dec_hook=decode_secret, str_keys=True)
    except msgspec.ValidationError as error:
        # Single values have passed, so a rule over a whole table is broken.
        problem, _, where = str(error).partition(" - at `")
        key = tuple(re.findall(r"\.(\w+)", where))
        raise ConfigError(f"{_source(layers, key)}: [{'.'.join(key)}] {problem}") from None


def _merge(into: dict[str, Any], tables: Mapping[str, Any]) -> None:
    for name, value in tables.items():
        if isinstance(value, dict) and isinstance(into.get(name), dict):
            _merge(into[name], value)
        else:
            into[name] = value


def _lookup(tables: Any, key: Key) -> Any:
    for name in key:
        tables = tables.get(name) if isinstance(tables, Mapping) else None
    return tables


def _source(layers: list[Layer], key: Key) -> str:
    setters = [origin for tables, origin in layers if _lookup(tables, key) is not None]
    return setters[-1].name if setters else "default"


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: MASK if re.search(_SECRET_NAME, k) else _masked(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item) for item in value]
    return redact_urls(value) if isinstance(value, str) else value
