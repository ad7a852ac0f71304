"""`golem find`, `recall`, `drift`, `regime` and `when`."""

from typing import Any

import click

from pipeline.interfaces.cli import render
from pipeline.interfaces.cli.common import (
    chain_option,
    emit,
    json_option,
    kind_option,
    min_usd_option,
    open_grimoire,
    say,
)

_NEEDS_BLOCKS = "Run `golem ingest`, `golem follow` or `golem demo`."
_SWITCHED_OFF = "The memories are switched off: set `enabled = true` under [memories]."
_BLOCK = click.IntRange(0, 2**63 - 1)


def _needs(enabled: bool, what: str) -> str:
    return f"{what} {_NEEDS_BLOCKS if enabled else _SWITCHED_OFF}"


@click.command()
@click.argument("expression", nargs=-1)
@click.option("-n", type=click.IntRange(1), default=20, show_default=True, help="How many.")
@chain_option()
@kind_option
@min_usd_option
@json_option
def find(expression: tuple[str, ...], as_json: bool, **filters: Any) -> None:
    """Search history by description.

    `a + b` asks for both in one transaction, and `a * b` for both at one contract. A word is an
    action, a kind, a contract's name or an address; an unknown word lists the known ones.

    \b
    golem find "flash_loan + swap + fresh_contract"
    golem find "swap * usdc + high_gas"
    golem find --kind bridge --min-usd 1e6
    """
    grimoire = open_grimoire()
    rows = grimoire.find(" ".join(expression), **filters)
    empty = f"There are no transactions to search. {_NEEDS_BLOCKS}"
    emit(
        rows,
        as_json,
        render.memories.found,
        empty="Nothing fits." if grimoire.store.heads() else empty,
    )


@click.command()
@click.argument("cue", nargs=-1)
@click.option("-n", type=click.IntRange(1), default=10, show_default=True, help="How many.")
@chain_option()
@json_option
def recall(cue: tuple[str, ...], n: int, chain_id: int | None, as_json: bool) -> None:
    """Bring back past incidents and labelled cases, the worst first.

    CUE is a transaction hash, or words: those of `find`, a kind, a severity or a label.

    \b
    golem recall flash_loan drain
    """
    grimoire = open_grimoire()
    rows = grimoire.recall(" ".join(cue) or None, n=n, chain_id=chain_id)
    empty = "No episode fits that cue."
    if not (rows or grimoire.recall(n=1, chain_id=chain_id)):
        what = "There are no episodes yet: alerts and labelled cases become them."
        empty = _needs(grimoire.config.memories.enabled, what)
    emit(rows, as_json, render.memories.episodes, empty=empty)


@click.command()
@click.option("--history", is_flag=True, help="Every window kept, not only the last.")
@click.option("--protocol", metavar="NAME", help="Only this protocol.")
@chain_option()
@json_option
def drift(history: bool, protocol: str | None, chain_id: int | None, as_json: bool) -> None:
    """Show whether the traffic has changed, and what moved.

    The last window of each chain and of its busy protocols, then the last critical ones.
    """
    grimoire = open_grimoire()
    rows = grimoire.drift(chain_id=chain_id, protocol=protocol, history=history)
    clock = grimoire.config.clock
    window = f"{clock.delta_seconds / 60:g} minutes and {clock.delta_min_rows:,} transactions"
    empty = _needs(grimoire.config.memories.enabled, f"Drift needs two windows of {window} each.")
    if protocol and grimoire.drift(chain_id=chain_id):
        empty = f"{protocol} has not been among the busiest protocols; `golem drift` lists them."
    emit(rows, as_json, render.memories.drifts, empty=empty)
    if not (history or as_json):
        kept = grimoire.drift(chain_id=chain_id, protocol=protocol, history=True)
        if earlier := [d for d in kept if d.severity == "critical" and d not in rows][:3]:
            click.echo("\nEarlier critical drift (all windows: --history)")
            render.memories.drifts(earlier)


@click.command()
@click.option("--history", is_flag=True, help="Every regime kept, not only the present one.")
@click.option("--name", metavar="NAME", help="Name the present regime, or the given blocks.")
@click.option("--from-block", type=_BLOCK, metavar="N", help="With --name: the first block.")
@click.option("--to-block", type=_BLOCK, metavar="N", help="With --name: the last block.")
@click.option("--forget", metavar="NAME", help="Take a name back.")
@click.option("--attention", is_flag=True, help="The signal weights remembered per regime.")
@chain_option()
@json_option
def regime(
    history: bool,
    name: str | None,
    from_block: int | None,
    to_block: int | None,
    forget: str | None,
    attention: bool,
    chain_id: int | None,
    as_json: bool,
) -> None:
    """Show the levels of gas, volume, volatility, trend and lending.

    \b
    golem regime --history
    golem regime --name "mint rush" --from-block 14688876 --to-block 14689600
    """
    if name is None and (from_block, to_block) != (None, None):
        raise click.UsageError("--from-block and --to-block go with --name")
    grimoire = open_grimoire()
    if forget is not None:
        grimoire.forget_regime(forget)
    if name is not None:
        grimoire.name_regime(name, from_block=from_block, to_block=to_block, chain_id=chain_id)
        say(f"Periods like that one are now called {name}.")
    if attention:
        empty = "No weights are remembered yet: they come from the labels important and boring."
        emit(grimoire.attention(chain_id=chain_id), as_json, render.memories.attention, empty=empty)
        return
    empty = _needs(grimoire.config.memories.enabled, "A regime needs a few minutes of blocks.")
    emit(
        grimoire.regime(chain_id=chain_id, history=history),
        as_json,
        render.memories.periods,
        empty=empty,
    )


@click.command()
@click.argument("terms", nargs=-1, required=True, metavar="SIGNAL=LEVEL...")
@chain_option()
@json_option
def when(terms: tuple[str, ...], chain_id: int | None, as_json: bool) -> None:
    """List the past periods in which all the terms held.

    \b
    golem when gas=spike volume=frenzy
    """
    asked: dict[str, str] = {}
    for term in " ".join(terms).lower().replace(",", " ").split():
        signal, equals, level = term.partition("=")
        if not (signal and equals and level):
            raise click.UsageError(f"{term!r} is not SIGNAL=LEVEL, such as gas=spike")
        if asked.setdefault(signal, level) != level:
            raise click.UsageError(f"{signal} is given two levels, which never hold together")
    grimoire = open_grimoire()
    rows, empty = grimoire.when(asked, chain_id=chain_id), "Those terms never held together."
    if not (rows or grimoire.regime(chain_id=chain_id)):
        empty = _needs(grimoire.config.memories.enabled, "There is no history of signals yet.")
    emit(rows, as_json, render.memories.periods, empty=empty)
