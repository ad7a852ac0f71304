"""`golem route` and `golem field`."""

import getpass
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from pipeline.core.taint import terminal_safe
from pipeline.interfaces.cli.common import (
    chain_option,
    console,
    emit,
    json_option,
    open_grimoire,
    prints_to_stderr,
    say,
)

_NO_OUTCOMES = "Add outcomes with `golem field record HASH ANALYSER --reward R`."
_STATUSES = {
    "accepted": "Recorded.",
    "privacy-buffered": "Recorded; it routes once routing.minimum_support authors have reported.",
    "duplicate": "This author's outcome for that case and analyser is already recorded.",
    "verification-failed": "the author is not in routing.principals",
    "principal-cap": "this author's budget for the family is spent for now",
    "trust-domain-cap": "this trust domain's budget for the family is spent for now",
    "aggregate-cap": "the family's budget is spent for now",
    "cardinality-cap": "the field holds too many families, analysers or authors",
    "stale": "the outcome is too old",
}


def _table(*columns: str) -> Callable[[Sequence[Any]], None]:
    def cell(column: str, value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return f"{value:.3f}" if "usd" in column else f"{value:.2f}"
        text = terminal_safe("" if value is None else str(value))
        return {"tier": f"T{text}", "hash": f"{text[:10]}…"}.get(column, text)

    def render(rows: Sequence[Any]) -> None:
        from rich.table import Table

        table = Table(*(name.replace("_", " ") for name in columns), box=None, pad_edge=False)
        for row in rows:
            table.add_row(*(cell(name, getattr(row, name)) for name in columns))
        console().print(table)

    return render


@click.command("route")
@click.argument("hashes", metavar="HASH...", nargs=-1, required=True)
@click.option("--run", is_flag=True, help="Have the analyser judge it, and keep the verdict.")
@chain_option()
@json_option
def route(hashes: tuple[str, ...], run: bool, chain_id: int | None, as_json: bool) -> None:
    """Show a transaction's cognitive tier and analyser."""
    with prints_to_stderr():
        routes = open_grimoire().route(hashes, run=run, chain_id=chain_id)
    verdict = ("important", "label") if run else ()
    render = _table("hash", "tier", "analyser", *verdict, "budget_left_usd", "why")
    emit(routes, as_json, render, empty="An extension blocked every case.")


@click.group("field")
def field() -> None:
    """Learn which analyser suits which kind of case."""


@field.command("record")
@click.argument("tx_hash", metavar="HASH")
@click.argument("analyser")
@click.option("--reward", type=float, required=True, help="From -1 (wrong) to 1 (right).")
@click.option(
    "--cost", "cost_usd", type=float, default=0.0, metavar="USD", help="What the analysis cost."
)
@click.option("--author", help="Who vouches for this. Default: your login name.")
@chain_option()
@json_option
def record(tx_hash: str, analyser: str, author: str | None, as_json: bool, **outcome: Any) -> None:
    """Record how well an analyser did on a transaction."""
    update = open_grimoire().field_record(
        tx_hash, analyser, author=author or getpass.getuser(), **outcome
    )
    told, refused = _STATUSES[update.status], not update.kept and update.status != "duplicate"
    if as_json or not refused:
        emit([update], as_json, lambda _: click.echo(told))
    if refused:
        raise click.ClickException(f"not recorded ({update.status}): {told}")


@field.command("choose")
@click.argument("tx_hash", metavar="HASH")
@click.option("--allow", multiple=True, metavar="ANALYSER", help="Only this one; may be repeated.")
@chain_option()
@json_option
def choose(tx_hash: str, allow: tuple[str, ...], chain_id: int | None, as_json: bool) -> None:
    """Rank analysers for a transaction, by their record on similar ones."""
    ranked = open_grimoire().field_choose(tx_hash, allowed=allow or None, chain_id=chain_id)
    render = _table("analyser", "score", "reward", "cost_usd", "evidence")
    emit(ranked, as_json, render, empty=f"No analyser has a record on such cases. {_NO_OUTCOMES}")


@field.command("show")
@json_option
def show(as_json: bool) -> None:
    """List each analyser's record on each family of cases."""
    render = _table(
        "family", "analyser", "reward", "cost_usd", "evidence", "support", "quarantined"
    )
    heads = open_grimoire().field_heads()
    emit(heads, as_json, render, empty=f"Field memory is empty. {_NO_OUTCOMES}")


@field.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def export(file: Path) -> None:
    """Write an authenticated snapshot."""
    open_grimoire().field_export(file)
    say(f"Wrote {file}. Importing it needs this field's key: routing.key, or runtime/field.key.")


@field.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--allow-rollback", is_flag=True, help="Accept a snapshot older than the field.")
def import_(file: Path, allow_rollback: bool) -> None:
    """Replace field memory with a snapshot made under the same key and settings."""
    open_grimoire().field_import(file, allow_rollback=allow_rollback)
    say(f"Field memory now holds {file}.")
