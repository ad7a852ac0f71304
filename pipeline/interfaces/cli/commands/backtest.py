"""`golem backtest`."""

from pathlib import Path

import click

from pipeline.interfaces.cli import render
from pipeline.interfaces.cli.common import (
    chain_option,
    console,
    emit,
    json_option,
    open_grimoire,
    say,
)


@click.command()
@click.option(
    "--incidents",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="CSV or JSON Lines with `hash` and `incident`, or one hash a line.",
)
@chain_option()
@json_option
def backtest(incidents: Path, chain_id: int | None, as_json: bool) -> None:
    """Rank known incidents in your own history.

    Scores the stored transactions again in chain order, without your labels and watches, and lists
    each incident's rank beside its rank by gas, by log count and by Isolation Forest. The store is
    not changed.

    \b
    Example:
      golem backtest --incidents incidents.csv
    """
    replayed = 0
    with console(stderr=True).status("Replaying") as status:

        def advance(rows: int) -> None:
            nonlocal replayed
            replayed += rows
            status.update(f"Replaying: {replayed:,} transactions")

        results = open_grimoire().backtest(incidents, chain_id=chain_id, on_progress=advance)
    emit(results, as_json, render.backtest.print_backtest)
    if missing := {tx_hash for result in results for tx_hash in result.missing}:
        say(f"Listed transactions not in the store: {len(missing):,}. Ingest their blocks first.")
    if any(result.rank and not result.isolation_forest_rank for result in results):
        say("Install scikit-learn to compare with Isolation Forest too.")
