"""The `golem` command: shared options, and failures as one line with an exit status."""

import importlib
import io
import pkgutil
import sys
from pathlib import Path
from typing import Any

import click

from pipeline.core.errors import GolemError, UsageError
from pipeline.core.taint import redact_urls, terminal_safe
from pipeline.interfaces.cli import commands
from pipeline.interfaces.cli.common import shared_option

_SECTIONS = {
    "Take in": ("demo", "ingest", "follow"),
    "Look": ("top", "explain", "similar", "find", "sql", "serve"),
    "Investigate": ("address", "trail", "report"),
    "Teach": ("label", "classify", "watch", "backtest"),
    "Be told": ("monitors", "notify"),
    "Agents": ("mcp", "route", "field"),
    "Kafka": ("topics", "produce", "worker"),
    "Keep": ("status", "verify", "compact", "prune", "reindex", "config"),
    "Recover": ("backup", "restore", "repair"),
}
_OTHER_SECTION = "Remember"


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        context.meta[f"golem.{option.name}"] = value


_SHARED: dict[str, Any] = {"expose_value": False, "callback": _remember}
_SHARED_OPTIONS = (
    click.Option(
        ["--data-dir"],
        metavar="DIR",
        help="The store. Default: $GOLEM_DATA_DIR, else ./golem-data.",
        **_SHARED,
    ),
    click.Option(
        ["--config", "config_path"],
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The settings. Default: $GOLEM_CONFIG, else ./golem.toml.",
        **_SHARED,
    ),
    click.Option(["--debug"], is_flag=True, help="Show tracebacks.", **_SHARED),
)


def _commands() -> list[click.Command]:
    """Give the modules' commands the shared options, and list those that are in no group."""
    names = (m.name for m in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."))
    values = (value for name in names for value in vars(importlib.import_module(name)).values())
    found = dict.fromkeys(value for value in values if isinstance(value, click.Command))
    for command in found:
        command.params.extend(_SHARED_OPTIONS)
    grouped = {
        m for group in found if isinstance(group, click.Group) for m in group.commands.values()
    }
    return [command for command in found if command not in grouped]


class _Failure(click.ClickException):
    def __init__(self, error: Exception) -> None:
        super().__init__(terminal_safe(_explained(error), keep_newlines=True))
        self.exit_code = 2 if isinstance(error, UsageError) else 1


def _explained(error: Exception) -> str:
    from storage import StorageError

    if isinstance(error, GolemError | StorageError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory; commits stand. Free some, or raise `ulimit -v` if it is set."
    told = redact_urls(" ".join(str(error).split()))
    return f"unexpected {type(error).__name__}: {told}. Run with --debug to see where."


class _Golem(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        left = dict(self.commands)
        sections = {
            title: [left.pop(name) for name in names if name in left]
            for title, names in _SECTIONS.items()
        }
        for title, members in (sections | {_OTHER_SECTION: list(left.values())}).items():
            rows = [(f"{m.name:10}", m.get_short_help_str(formatter.width - 14)) for m in members]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        from pipeline.interfaces.cli.logs import log_to_stderr

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # not every terminal has → and …
        log_to_stderr(ctx)
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # Click quotes a misplaced argument, and a node's URL often holds a key.
            error.message = redact_urls(error.message)
            raise
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if shared_option("debug"):
                raise
            raise _Failure(error) from error


@click.group(
    "golem",
    cls=_Golem,
    commands=_commands(),
    params=list(_SHARED_OPTIONS),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="golem-grimoire", prog_name="golem")
def main() -> None:
    """Watch EVM chains: rank the few transactions worth a look, find look-alikes, run SQL.

    Start with `golem demo`.
    """
