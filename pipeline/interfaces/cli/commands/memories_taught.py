"""`golem advise`, `consensus` and `legacy`: the memories that readers fill."""

from pathlib import Path

import click

from pipeline.interfaces.cli import render
from pipeline.interfaces.cli.common import chain_option, emit, json_option, open_grimoire, say


@click.command()
@click.option("--regime", metavar="NAME", help="Default: the present one, if it has outcomes.")
@click.option("--strategy", metavar="NAME", help="Rank the regimes of this strategy.")
@click.option("--outcome", type=float, metavar="0..1", help="Record how --strategy did.")
@chain_option("The chain whose present regime is meant.")
@json_option
def advise(
    regime: str | None,
    strategy: str | None,
    outcome: float | None,
    chain_id: int | None,
    as_json: bool,
) -> None:
    """Ask which strategy suits a regime, or the reverse.

    \b
    golem advise --strategy arbitrage --outcome 0.8
    golem advise --regime "mint rush"
    golem advise --strategy arbitrage
    """
    grimoire = open_grimoire()
    if outcome is not None:
        if strategy is None:
            raise click.UsageError("--outcome needs --strategy")
        recorded = grimoire.record_outcome(strategy, outcome, regime=regime, chain_id=chain_id)
        emit([recorded], as_json, render.memories.advice)
        return
    rows = grimoire.advise(regime=regime, strategy=strategy)
    if rows and regime is None and strategy is None:
        present = {period.name for period in grimoire.regime(chain_id=chain_id)}
        if not (fitting := [row for row in rows if row.regime in present]):
            say("The present regime has no outcomes; these are those of all regimes.")
        rows = fitting or rows
    empty = "No outcomes yet. Record one: golem advise --strategy NAME --regime NAME --outcome 0.8"
    if not rows and (every := grimoire.advise()):
        regimes = ", ".join(sorted({row.regime for row in every}))
        strategies = ", ".join(sorted({row.strategy for row in every}))
        empty = f"No outcomes for that. Regimes: {regimes}. Strategies: {strategies}."
    emit(rows, as_json, render.memories.advice, empty=empty)


@click.command()
@click.argument("case", required=False)
@click.option("--voter", metavar="NAME", help="Who gives a verdict.")
@click.option("--says", "position", metavar="POSITION", help="Their verdict.")
@click.option("--confidence", type=float, metavar="0..1", help="How sure they are. Default: 1.")
@click.option("--settle", metavar="POSITION", help="What the case turned out to be.")
@click.option("--important/--boring", default=None, help="With --settle: what to teach the queue.")
@json_option
def consensus(
    case: str | None,
    voter: str | None,
    position: str | None,
    confidence: float | None,
    settle: str | None,
    important: bool | None,
    as_json: bool,
) -> None:
    """Merge verdicts on a case, by confidence and earned trust.

    CASE is a transaction hash or any name. Without it, all cases are listed.
    Settling a stored transaction's case labels it.

    \b
    golem consensus CASE --voter agent-1 --says exploit --confidence 0.9
    golem consensus CASE --settle exploit
    """
    if important is not None and settle is None:
        raise click.UsageError("--important and --boring go with --settle")
    grimoire = open_grimoire()
    if (voter, position, confidence) != (None, None, None):
        if case is None or voter is None or position is None or settle is not None:
            raise click.UsageError(
                "a verdict is CASE --voter NAME --says POSITION, without --settle"
            )
        sure = 1.0 if confidence is None else confidence
        grimoire.vote(case, voter=voter, position=position, confidence=sure)
    if settle is not None:
        if case is None:
            raise click.UsageError("--settle needs a CASE")
        from pipeline.query.memories.settling import hash_in, labels_of
        from storage.types.entries import VERDICTS

        settled = grimoire.settle_case(case, settle, important=important)
        if (tx_hash := hash_in(case)) and not grimoire.store.find([tx_hash]).transactions.num_rows:
            say("That transaction is not in the store, so nothing was labelled.")
        elif tx_hash and labels_of(settled.outcome or settle, important)[-1] not in VERDICTS:
            say("To move the queue's weights too, add --important or --boring.")
    empty = (
        f"No verdicts yet. Give one: golem consensus {case or 'CASE'} --voter NAME --says exploit"
    )
    emit(grimoire.consensus(case), as_json, render.memories.consensus, empty=empty)


@click.group()
def legacy() -> None:
    """Pass what this store has learned to another."""


@legacy.command("export")
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def export_legacy(file: Path, as_json: bool) -> None:
    """Write this store's lessons, and its ancestors', to FILE."""
    emit([open_grimoire().export_legacy(file)], as_json, render.memories.legacies)


@legacy.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def import_legacy(file: Path, as_json: bool) -> None:
    """Inherit FILE, so that `explain` can say what an ancestor saw."""
    imported = open_grimoire().import_legacy(file)
    emit([imported], as_json, render.memories.legacies)
    if not imported.new_generations:
        say("This store knew all of that already; nothing was changed.")
