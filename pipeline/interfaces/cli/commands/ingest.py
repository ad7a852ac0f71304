"""`golem ingest`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from pipeline.interfaces.cli.common import (
    EXIT_REJECTED,
    chain_option,
    console,
    emit,
    json_option,
    kernels_compiling,
    open_grimoire,
    prints_to_stderr,
    say,
)

if TYPE_CHECKING:
    from pipeline.interfaces.verbs.ingest import Ingested, Progress


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@chain_option("The chain of data that does not name its own.")
@json_option
def ingest(paths: tuple[str, ...], chain_id: int | None, as_json: bool) -> None:
    """Read, score and store files, folders or - (standard input).

    The format is detected. Running it again changes nothing. Exit status 3 means that some
    records were rejected and the rest were stored.

    \b
    golem ingest blocks.jsonl.gz
    golem ingest exports/ --chain 1
    """
    grimoire = open_grimoire()
    with kernels_compiling(), _progress_bar() as on_progress, prints_to_stderr():
        result = grimoire.ingest(*paths, chain_id=chain_id, on_progress=on_progress)
    emit([result], as_json, lambda _: click.echo(summary(result)))
    for reject in result.first_rejects:
        line = "" if reject.line is None else f", line {reject.line}"
        say(f"Rejected {reject.source}{line}: {reject.cause}")
    if result.rejected > len(result.first_rejects):
        say('See them all with: golem sql "SELECT * FROM rejects"')
    if result.rejected:
        sys.exit(EXIT_REJECTED)


def summary(result: "Ingested") -> str:
    counts = {
        "new": result.new,
        "repeated": result.repeated,
        "superseded": result.superseded or None,
        "orphaned": result.orphaned or None,
        "rejected": result.rejected,
    }
    told = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count is not None)
    rate = (result.new + result.repeated + result.superseded) / max(result.seconds, 0.001)
    line = f"{told} in {result.seconds:.1f} s ({rate:,.0f} tx/s); alerts: {result.alerts:,}"
    if result.attached or result.waiting:
        line += f"; traces: {result.attached:,} attached"
        line += f", {result.waiting:,} waiting for their transactions"
    return line


@contextmanager
def _progress_bar() -> Iterator[Callable[["Progress"], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress

    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)

        def show(done: "Progress") -> None:
            rate = done.transactions / (bar.tasks[0].elapsed or 1)
            words = f"{done.transactions:,} transactions, {rate:,.0f} tx/s"
            bar.update(task, completed=done.done_bytes, total=done.total_bytes, description=words)

        yield show
