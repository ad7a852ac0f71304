"""The order in which extensions run, and the reasons why a set of them cannot."""

import graphlib
import re
from collections.abc import Sequence

from pipeline.core.errors import ConfigError
from pipeline.core.extension import HOOKS, Extension
from pipeline.core.messages import Analyser

_NAME = r"[A-Za-z][\w.-]{0,63}"


def in_firing_order(extensions: Sequence[Extension]) -> list[Extension]:
    """Sort by layer, then by dependency, then as given."""
    by_name: dict[str, Extension] = {}
    for extension in extensions:
        _check_shape(extension)
        if extension.name in by_name:
            raise ConfigError(f"two extensions are named {extension.name}")
        by_name[extension.name] = extension
    for extension in extensions:
        _check_dependencies(extension, by_name)
    _check_analysers(extensions)
    sorter = graphlib.TopologicalSorter({e.name: e.depends_on for e in extensions})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise ConfigError(f"extensions depend on each other in a cycle: {cycle}") from None
    order: list[Extension] = []
    ready: set[str] = set()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        first = min((e for e in extensions if e.name in ready), key=lambda e: e.layer)
        order.append(first)
        ready.remove(first.name)
        sorter.done(first.name)
    return order


def _check_shape(extension: Extension) -> None:
    kind = type(extension).__name__
    if not isinstance(extension.name, str) or not re.fullmatch(_NAME, extension.name):
        raise ConfigError(f"extension {kind} needs a `name` of letters, digits, '.', '_' or '-'")
    if not isinstance(extension.layer, int) or not 0 <= extension.layer <= 255:
        raise ConfigError(f"extension {extension.name}: `layer` must be from 0 to 255")
    for attribute, item in (("depends_on", str), ("analysers", Analyser)):
        items = getattr(extension, attribute)
        if not isinstance(items, list | tuple) or not all(isinstance(i, item) for i in items):
            raise ConfigError(
                f"extension {extension.name}: `{attribute}` must be a tuple of {item.__name__}"
            )
    for name in dir(type(extension)):
        if name.startswith("on_") and name not in HOOKS:
            hooks = ", ".join(HOOKS)
            raise ConfigError(f"extension {extension.name}: {name} is not one of the hooks {hooks}")


def _check_dependencies(extension: Extension, by_name: dict[str, Extension]) -> None:
    for name in extension.depends_on:
        if name not in by_name:
            raise ConfigError(f"extension {extension.name} depends on {name}, which is not loaded")
        if by_name[name].layer > extension.layer:
            raise ConfigError(
                f"extension {extension.name} is in layer {extension.layer} and cannot depend on "
                f"{name} in the higher layer {by_name[name].layer}"
            )


def _check_analysers(extensions: Sequence[Extension]) -> None:
    seen: set[str] = set()
    for extension in extensions:
        if extension.analysers and type(extension).analyse is Extension.analyse:
            raise ConfigError(f"extension {extension.name} lists analysers but has no `analyse`")
        for analyser in extension.analysers:
            if not re.fullmatch(_NAME, str(analyser.name)):
                raise ConfigError(
                    f"extension {extension.name}: bad analyser name {analyser.name!r}"
                )
            if analyser.name in seen:
                raise ConfigError(f"two analysers are named {analyser.name}")
            seen.add(analyser.name)
