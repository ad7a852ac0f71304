"""`golem similar`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from pipeline.core.taint import terminal_safe
from pipeline.interfaces.cli.common import (
    chain_option,
    console,
    emit,
    json_option,
    open_grimoire,
    say,
)

if TYPE_CHECKING:
    from pipeline.query.lookalikes.results import Lookalike


@click.command()
@click.argument("hashes", nargs=-1, required=True, metavar="HASH...")
@click.option(
    "-k", type=click.IntRange(min=1), default=10, metavar="K", help="Matches for each hash [10]."
)
@click.option("--other-senders", is_flag=True, help="Leave out the same sender's transactions.")
@click.option(
    "--before-block", type=click.IntRange(min=0), metavar="N", help="Only blocks below this height."
)
@chain_option("Only matches on this chain.")
@click.option("--ignore-addresses", is_flag=True, help="Compare behaviour alone, not contracts.")
@json_option
def similar(hashes: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find stored transactions that look like the given ones.

    Similarity runs from 0 to 1, and rare things in common count most.

    \b
    golem similar 0x5c50… --other-senders
    golem similar 0x5c50… --chain 1 --before-block 19000000 --ignore-addresses
    """
    from pipeline.evm.transaction import checked_hex

    asked = [checked_hex(text, "transaction hash", 64) for text in hashes]
    found = open_grimoire().similar(asked, **options)
    by_query: dict[str, list[Lookalike]] = {query: [] for query in asked}
    for hit in found:
        by_query[hit.query].append(hit)
    for query, hits in by_query.items():
        if not hits:
            say(f"Nothing is close to {query}: no transaction searched has anything in common.")
        elif not any(hit.close for hit in hits):
            say(f"Nothing is close to {query}: the best match is only {hits[0].similarity:.2f}.")
        emit(hits, as_json, partial(_print_hits, query))


def _print_hits(query: str, hits: list["Lookalike"]) -> None:
    """Each hash stands whole on a line, so that it can be copied at any terminal width."""
    width, indent = console().width, " " * 6
    click.secho(f"Like {query}", bold=True)
    for hit in hits:
        place = f"chain {hit.chain_id}, block {hit.block_number}, triage score {hit.score:.3f}"
        alike = f"behaviour {hit.behaviour_similarity:.2f}" if hit.close else "distant"
        shared = terminal_safe(f"shared: {'; '.join(hit.shared)}")
        lines = [
            f"{hit.similarity:.2f}  {hit.hash}",
            f"{indent}{alike}; {place}",
            click.wrap_text(shared, width, indent, indent),
        ]
        click.secho("\n".join(lines), dim=not hit.close)
