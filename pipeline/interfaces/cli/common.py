"""What the commands share. Nothing heavy is imported at the top, so that `--help` is instant."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pipeline.core.taint import terminal_safe

if TYPE_CHECKING:
    from rich.console import Console

    from pipeline.core.config import GolemConfig
    from pipeline.interfaces.grimoire import Grimoire

T = TypeVar("T")

EXIT_REJECTED = 3
_PIPE_COLUMNS = 200
# JSON escapes C0 controls itself. DEL, C1 controls and bidirectional marks also steer terminals.
_UNESCAPED = "[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


class _ChainId(click.IntRange):
    name = "chain id (a decimal number: 1 for Ethereum, 8453 for Base)"


CHAIN_ID = _ChainId(0, 2**63 - 1)


kind_option = click.option(
    "--kind", multiple=True, metavar="KIND", help="Such as unexplained_gain; may be repeated."
)
min_usd_option = click.option(
    "--min-usd", type=float, metavar="DOLLARS", help="Only with at least this much at stake."
)


def chain_option(help_text: str = "Only this chain.") -> Callable[[T], T]:
    option: Any = click.option("--chain", "chain_id", type=CHAIN_ID, metavar="ID", help=help_text)
    return option  # type: ignore[no-any-return]


def shared_option(name: str) -> Any:
    """Give `config_path`, `data_dir` or `debug`, whether it stood before or after the command."""
    return click.get_current_context().meta.get(f"golem.{name}")


def config_source() -> tuple[Path | None, dict[str, object]]:
    """Give the arguments of `load_config` that the shared options set."""
    return shared_option("config_path"), {"store.data_dir": shared_option("data_dir")}


def settings(flags: Mapping[str, object] | None = None) -> "GolemConfig":
    """Load the settings. `flags` maps "section.key" to a command's own flags; None is unset."""
    from pipeline.core.config import load_config

    path, shared = config_source()
    return load_config(path, flags={**shared, **(flags or {})})


def open_grimoire(flags: Mapping[str, object] | None = None) -> "Grimoire":
    from pipeline.interfaces.grimoire import Grimoire

    return Grimoire(config=settings(flags))


def console(*, stderr: bool = False) -> "Console":
    """Make a console that takes no markup, so that users' and chain text stays text."""
    from rich.console import Console

    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not terminal and made.width == 80:  # rich's guess; a pipe has no edge to wrap at
        made.width = _PIPE_COLUMNS
    return made


def say(message: str) -> None:
    """Tell the user something on stderr, where it cannot mix with results."""
    click.echo(terminal_safe(message, keep_newlines=True), err=True)


def prints_to_stderr() -> AbstractContextManager[object]:
    """Run extensions under this, so that what they print cannot mix with results."""
    return redirect_stdout(sys.stderr)


def kernels_compiling() -> AbstractContextManager[object]:
    """Run a command that scores under this. On a first run it explains the wait and shortens it."""
    from pipeline.runtime.engine.rehearsal import is_first_run, rehearsing

    if not is_first_run():
        return nullcontext()
    say("Compiling Golem's kernels for this machine. This happens once, and can take a minute.")
    return rehearsing()


def print_json(rows: Iterable[object]) -> None:
    import msgspec

    lines = msgspec.json.Encoder().encode_lines(rows)
    if not lines.isascii() or b"\x7f" in lines:
        lines = re.sub(_UNESCAPED, lambda found: f"\\u{ord(found[0]):04x}", lines.decode()).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()


def emit(
    rows: Iterable[T], as_json: bool, render: Callable[[list[T]], object], *, empty: str = ""
) -> None:
    """Print results as JSON lines or through `render`. With none, say `empty` on stderr."""
    results = list(rows)
    if not results:
        if empty:
            say(empty)
    elif as_json:
        print_json(results)
    else:
        render(results)
