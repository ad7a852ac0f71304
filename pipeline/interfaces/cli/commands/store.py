"""`golem status`, `verify`, `compact`, `prune` and `reindex`."""

import contextlib
import sys
import time
from typing import TYPE_CHECKING

import click

from pipeline.interfaces.cli.common import console, json_option, open_grimoire, print_json, say

if TYPE_CHECKING:
    from pipeline.interfaces.grimoire import Grimoire

_REFRESH_SECONDS = 1


@click.command()
@click.option("--watch", is_flag=True, help="Refresh every second until interrupted.")
@json_option
def status(watch: bool, as_json: bool) -> None:
    """Show what is stored, gaps, lag and disk use."""
    from pipeline.interfaces.cli.render.status import status_view

    grimoire = open_grimoire()
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(grimoire, as_json)
    elif as_json:
        print_json([grimoire.status()])
    else:
        console().print(status_view(grimoire.status(), grimoire.config))


def _watch(grimoire: "Grimoire", as_json: bool) -> None:
    from rich.live import Live

    from pipeline.interfaces.cli.render.status import status_view

    out = console()
    live = Live(console=out, auto_refresh=False) if out.is_terminal and not as_json else None
    with live or contextlib.nullcontext():
        while True:
            now = grimoire.status()
            if live:
                live.update(status_view(now, grimoire.config), refresh=True)
            elif as_json:
                print_json([now])
            else:
                out.print(status_view(now, grimoire.config), "")
            time.sleep(_REFRESH_SECONDS)


@click.command()
@json_option
def verify(as_json: bool) -> None:
    """Check checksums, counts, repeats and the index.

    Names each damaged file and its remedy, and then exits with 1. Changes nothing.
    """
    from pipeline.core.taint import terminal_safe

    problems = open_grimoire().verify()
    if as_json:
        print_json(problems)
    else:
        lines = [f"{found.path}: {found.problem}. {found.remedy}" for found in problems]
        click.echo("\n".join(map(terminal_safe, lines)) or "The store is sound.")
    if problems:
        sys.exit(1)


@click.command()
def compact() -> None:
    """Move warm rows to Parquet and merge the index.

    If a worker holds a shard, the worker does it and this command waits.
    """
    grimoire = open_grimoire()
    grimoire.compact()
    tiers = grimoire.status().tiers
    say(f"Compacted. Cold rows: {tiers.cold_rows:,}; files: {tiers.cold_files:,}.")


@click.command()
@click.option("--keep", required=True, metavar="SPAN", help="How much to keep, such as 30d.")
def prune(keep: str) -> None:
    """Drop old rows, except labelled and alerted ones.

    The span counts back from each chain's newest stored block. Workers may be running.
    """
    say(f"Transactions pruned: {open_grimoire().prune(keep=keep):,}.")


@click.command()
def reindex() -> None:
    """Rebuild fingerprints and indexes from the rows.

    Stop the workers first. Scores do not change.
    """
    open_grimoire().reindex()
    say("Rebuilt the fingerprints and indexes.")


COMMANDS = [status, verify, compact, prune, reindex]
