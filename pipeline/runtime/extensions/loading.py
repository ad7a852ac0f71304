"""Find the extensions that the settings name or that installed packages offer."""

import importlib
import importlib.metadata
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.core.config.agent import ExtensionsConfig
from pipeline.core.errors import ConfigError, ExtensionError
from pipeline.core.extension import Extension
from pipeline.runtime.extensions.hook_thread import HookThread, HungError, RaisedError
from pipeline.runtime.extensions.registry import describe

ENTRY_POINT_GROUP = "golem.extensions"
# Importing a model library can be slow.
_LOAD_FACTOR = 6

Finder = Callable[[], list[Any]]


def load_extensions(settings: ExtensionsConfig) -> tuple[list[Extension], list[ExtensionError]]:
    """Give those that loaded, and the failures. A name that leads nowhere is a `ConfigError`."""
    loaded: dict[type, Extension] = {}
    failures = []
    seconds = _LOAD_FACTOR * settings.hook_timeout_seconds
    with closing(HookThread("loading extensions")) as thread:
        for source, find in dict(_finders(settings)).items():
            try:
                loaded |= thread.call(
                    _instantiate, source, find, {*loaded}, settings, seconds=seconds
                )
            except HungError:
                failures.append(ExtensionError(source, f"did not load within {seconds:g} s"))
            except RaisedError as raised:
                if isinstance(raised.__cause__, ConfigError):
                    raise raised.__cause__ from None
                failures.append(ExtensionError(source, f"did not load: {describe(raised)}"))
    extensions = list(loaded.values())
    while failures and (orphan := _orphan(extensions)) is not None:
        failures.append(ExtensionError(orphan.name, "left out, as one that it needs did not load"))
        extensions = [e for e in extensions if e is not orphan]
    return extensions, failures


def _finders(settings: ExtensionsConfig) -> Iterator[tuple[str, Finder]]:
    offered = {}
    if settings.discover or settings.load:
        offered = {
            e.name: e.value for e in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
        }
    for name in settings.load:
        if ":" not in name and name not in offered:
            raise ConfigError(
                f"extensions.load: {name!r} is neither 'module:Class' nor an installed entry point "
                f"({', '.join(sorted(offered)) or 'there are none'}); files go in extensions.files"
            )
    for name in (*settings.load, *(sorted(offered) if settings.discover else ())):
        if name not in settings.disable:
            yield name, partial(_in_module, offered.get(name, name), named=name in settings.load)
    for file in settings.files:
        if not Path(file).is_file() or Path(file).suffix != ".py":
            raise ConfigError(f"extensions.files: {file} is not a Python file")
        yield file, partial(_in_file, Path(file))


def _in_module(target: str, *, named: bool) -> list[Any]:
    module, _, attribute = target.partition(":")
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if named and f"{module}.".startswith(f"{error.name}."):
            raise ConfigError(f"extensions.load: there is no module {module}") from None
        raise
    if named and not hasattr(found, attribute.partition(".")[0]):
        raise ConfigError(f"extensions.load: {module} has no {attribute}")
    return [pkgutil.resolve_name(target)]


def _in_file(path: Path) -> list[Any]:
    name = f"golem_extension_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ConfigError(f"extensions.files: {path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    classes = [c for c in vars(module).values() if isinstance(c, type) and c.__module__ == name]
    found = [c for c in classes if issubclass(c, Extension) and c.name]
    if not found:
        raise ConfigError(f"extensions.files: {path} defines no Extension that has a `name`")
    return found


def _instantiate(
    source: str, find: Finder, known: set[type], settings: ExtensionsConfig
) -> dict[type, Extension]:
    classes = find()
    if not all(isinstance(c, type) and issubclass(c, Extension) for c in classes):
        raise ConfigError(f"extensions.load: {source} is not a subclass of pipeline.core.Extension")
    return {c: c() for c in classes if c not in known and c.name not in settings.disable}


def _orphan(extensions: list[Extension]) -> Extension | None:
    names = {extension.name for extension in extensions}
    return next((e for e in extensions if not names.issuperset(e.depends_on)), None)
