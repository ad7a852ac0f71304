"""`golem status`, `verify`, `compact`, `prune` and `reindex`."""

import contextlib
import sys
import time
from functools import partial

import click

from pipeline.core.taint import terminal_safe
from pipeline.interfaces.cli import render
from pipeline.interfaces.cli.common import (
    console,
    emit,
    json_option,
    open_grimoire,
    print_json,
    say,
)

_REFRESH_SECONDS = 1


@click.command()
@click.option("--watch", is_flag=True, help="Refresh every second until interrupted.")
@json_option
def status(watch: bool, as_json: bool) -> None:
    """Show what is stored, gaps, lag and disk use."""
    grimoire = open_grimoire()
    view = partial(render.status.status_view, config=grimoire.config)
    if not watch:
        emit([grimoire.status()], as_json, lambda now: console().print(view(now[0])))
        return
    from rich.live import Live

    out = console()
    live = Live(console=out, auto_refresh=False) if out.is_terminal and not as_json else None
    with contextlib.suppress(KeyboardInterrupt), live or contextlib.nullcontext():
        while True:
            if live:
                live.update(view(grimoire.status()), refresh=True)
            else:
                emit([grimoire.status()], as_json, lambda now: out.print(view(now[0]), ""))
            time.sleep(_REFRESH_SECONDS)


@click.command()
@json_option
def verify(as_json: bool) -> None:
    """Check checksums, counts, repeats and the index.

    Names each damaged file and its remedy, and then exits with 1. Changes nothing.
    """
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
