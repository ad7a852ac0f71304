"""`golem backup`, `restore` and `repair`."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipeline.core.taint import terminal_safe
from pipeline.interfaces.cli.common import json_option, open_grimoire, print_json, say

if TYPE_CHECKING:
    from pipeline.interfaces.verbs.recovery import Repair

_folder = click.argument("folder", type=click.Path(file_okay=False, path_type=Path))


@click.command()
@_folder
@click.option("--check", is_flag=True, help="Also read what FOLDER holds, and replace any damage.")
@json_option
def backup(folder: Path, check: bool, as_json: bool) -> None:
    """Copy the store to FOLDER, or only what is new.

    Workers may be running. The last backup in FOLDER stays whole until this one is.
    """
    made = open_grimoire().backup(folder, check=check)
    if as_json:
        print_json([made])
    else:
        say(
            f"Backed up to {made.folder}. Transactions: {made.transactions:,}; files copied: "
            f"{made.copied_files:,} of {made.files:,} ({made.copied_bytes / 1e6:,.1f} MB)."
        )


@click.command()
@_folder
@json_option
def restore(folder: Path, as_json: bool) -> None:
    """Make the store from the backup in FOLDER.

    The data directory must hold no store: none is ever overwritten.
    """
    made = open_grimoire().restore(folder)
    if as_json:
        print_json([made])
    else:
        taken = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(made.time))
        say(f"Restored the backup of {taken} UTC. Transactions: {made.transactions:,}.")


@click.command()
@json_option
def repair(as_json: bool) -> None:
    """Rebuild damaged or lost files from the rest.

    Stop the workers first. Says what could not be rebuilt, and deletes nothing. Exits with 1 if
    the store is still not sound.
    """
    done = open_grimoire().repair()
    if as_json:
        print_json([done])
    else:
        click.echo("\n".join(map(terminal_safe, _told(done))))
    if done.problems:
        sys.exit(1)


def _told(done: "Repair") -> Iterator[str]:
    for found in done.findings:
        yield f"{found.path}: {found.problem}."
        if found.rebuilt:
            yield f"  Rebuilt: {found.rebuilt}."
        if found.lost:
            yield f"  Lost: {found.lost}."
    if done.set_aside:
        yield f"The files that were taken out of the store are in {done.set_aside}."
    if any(found.lost for found in done.findings):
        yield "A backup may hold what was lost, until the next backup to its folder replaces it."
    for left in done.problems:
        yield f"Still damaged: {left.path}: {left.problem}."
    if not done.problems:
        yield (
            "The store is sound." if done.findings else "The store is sound, and needed no repair."
        )
