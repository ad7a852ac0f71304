"""List everything that Golem promises to keep, a line each.

`python -m tests.interface` adds what is new to `interface.txt`. Lines are never taken out of it.
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import typing
from pathlib import Path

import click
import msgspec

PINNED = Path(__file__).with_name("interface.txt")
PACKAGES = ("hdc", "storage", "pipeline")


def commands():
    """Give every command by its words, such as "top" and "legacy export"."""
    from pipeline.interfaces.cli.main import main

    context = click.Context(main)
    found = {name: main.get_command(context, name) for name in main.list_commands(context)}
    for name, group in list(found.items()):
        found |= {f"{name} {word}": one for word, one in getattr(group, "commands", {}).items()}
    return found


def _exports():
    for package in map(importlib.import_module, PACKAGES):
        inner = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for name in [package.__name__, *(module.name for module in inner if module.ispkg)]:
            module = importlib.import_module(name)
            for export in getattr(module, "__all__", ()):
                yield f"{name}.{export}", getattr(module, export)


def _call(name, function):
    yield f"python {name}"
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    for place, parameter in enumerate(p for p in parameters if p.name not in ("self", "access")):
        by_name = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        optional = "" if parameter.default is parameter.empty else " optional"
        yield f"python {name}({parameter.name}){'' if by_name else f' at {place}'}{optional}"


def _fields(shape):
    if dataclasses.is_dataclass(shape):
        return [field.name for field in dataclasses.fields(shape)]
    return getattr(shape, "__struct_fields__", getattr(shape, "_fields", ()))


def _python(name, value):
    if inspect.isclass(value) and issubclass(value, enum.Enum):
        yield from (f"python {name}.{member.name} = {member.value}" for member in value)
    elif inspect.isclass(value):
        yield from [f"python {name}"] if _fields(value) else _call(name, value)
        own = [base for base in value.__mro__ if base.__module__.split(".")[0] in PACKAGES]
        for member in {*_fields(value), *(key for base in own for key in vars(base))}:
            if not member.startswith("_"):
                attribute = getattr(value, member, None)
                routine = attribute if inspect.isroutine(attribute) else None
                yield from _call(f"{name}.{member}", routine)
    else:
        yield from _call(name, value if inspect.isroutine(value) else None)


def _keys(prefix, shape):
    """Walk a type for the keys of its structs."""
    if inspect.isclass(shape) and issubclass(shape, msgspec.Struct):
        for field in msgspec.structs.fields(shape):
            yield f"{prefix}.{field.encode_name}"
            yield from _keys(f"{prefix}.{field.encode_name}", field.type)
    else:
        for inner in typing.get_args(shape):
            yield from _keys(prefix, inner)


def promises():
    from pipeline import Grimoire
    from pipeline.core.config import GolemConfig
    from pipeline.interfaces.tools.tools import TOOLS
    from pipeline.interfaces.web.api import ROUTES
    from pipeline.interfaces.web.server import PAGES

    lines = {line for name, value in _exports() for line in _python(name, value)}
    for name, verb in inspect.getmembers(Grimoire, inspect.isfunction):
        if not name.startswith("_"):
            lines |= set(_keys(f"result {name}", verb.__annotations__.get("return")))
    for name, command in commands().items():
        flags = [flag for one in command.params for flag in (*one.opts, *one.secondary_opts)]
        shared = {"--data-dir", "--config", "--debug"}
        lines |= {
            f"command {name}",
            *(f"command {name} {f}" for f in set(flags) - shared if f[0] == "-"),
        }
    for (method, path), (shape, _) in ROUTES.items():
        lines |= {f"route {method} {path}", *(f"route {method} {path} {f}" for f in _fields(shape))}
    for name, tool in TOOLS.items():
        lines |= {f"tool {name}", *(f"tool {name} {field}" for field in _fields(tool))}
    lines.remove("python pipeline.Grimoire.store")
    lines |= {f"page {path}" for path in PAGES}
    for view, columns in Grimoire("none", config=GolemConfig()).store.schema().items():
        lines |= {f"sql {view}.{column} {kind}" for column, kind in columns.items()}
    lines |= {line.replace("setting.", "setting ") for line in _keys("setting", GolemConfig)}
    # Where settings were read from is no setting.
    return {line for line in lines if not line.endswith(("setting source", "GolemConfig.source"))}


if __name__ == "__main__":
    known = set(PINNED.read_text().splitlines()) if PINNED.exists() else set()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(known | promises())))
