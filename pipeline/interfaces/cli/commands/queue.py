"""`golem top` and `golem explain`."""

from typing import Any

import click

from pipeline.interfaces.cli import render
from pipeline.interfaces.cli.commands.investigation import address
from pipeline.interfaces.cli.common import (
    chain_option,
    emit,
    json_option,
    kind_option,
    min_usd_option,
    open_grimoire,
    say,
)


@click.command()
@click.option("-n", type=click.IntRange(min=0), default=20, metavar="N", help="Rows to show [20].")
@click.option("--since", metavar="SPAN", help="Such as 24h or 7d, back from the newest block.")
@click.option("--touching", metavar="ADDRESS", help="As sender, callee, log emitter or in a topic.")
@chain_option()
@click.option("--label", metavar="NAME", help="Only transactions with this label.")
@kind_option
@min_usd_option
@click.option("--muted", is_flag=True, help="Show what mutes took out of the queue.")
@click.option("--fold/--no-fold", default=True, help="Fold look-alikes into one row [fold].")
@click.option("--after", metavar="CURSOR", help="Go on from a row's cursor, which --json gives.")
@json_option
def top(n: int, as_json: bool, **filters: Any) -> None:
    """Show the transactions most worth a look, and why.

    \b
    golem top --since 24h
    golem top --kind unexplained_gain --min-usd 100000
    golem top --touching 0xa0b8… -n 5
    """
    grimoire = open_grimoire()
    rows = grimoire.top(n, **filters)
    if not rows and n:
        store = grimoire.store
        stored = any(head.transactions for head in store.heads().values())
        place = store.bucket.url if store.bucket else store.path
        empty = f"{place} holds no transactions. Try `golem follow`, `ingest` or `demo`."
        say("Nothing matches." if stored else empty)
    emit(rows, as_json, lambda _: render.queue.print_queue(rows, grimoire.config, grimoire.store))


@click.command()
@click.argument("tx_hash", metavar="HASH")
@chain_option("The chain, if several hold this hash.")
@click.option("--full", is_flag=True, help="List every party, flow and log.")
@click.option("--recall/--no-recall", default=True, help="Look for earlier cases [recall].")
@json_option
def explain(tx_hash: str, chain_id: int | None, full: bool, recall: bool, as_json: bool) -> None:
    """Show what a transaction did and why it scored so.

    HASH may also be a block explorer's link to the transaction. One that is not stored is fetched
    from the node in [rpc], if there is one. An address leads to `golem address`.
    """
    from pipeline.evm.transaction import is_address

    if is_address(tx_hash):
        context = click.get_current_context()
        context.invoke(address, address=tx_hash, chain_id=chain_id, as_json=as_json)
        return
    grimoire = open_grimoire()
    case = grimoire.explain(tx_hash, chain_id=chain_id, recall=recall)
    emit(
        [case],
        as_json,
        lambda _: render.explanation.print_explanation(
            case, grimoire.config, grimoire.store, full=full
        ),
    )
