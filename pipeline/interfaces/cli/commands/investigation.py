"""`golem address`, `golem trail` and `golem report`."""

import click

from pipeline.interfaces.cli import render
from pipeline.interfaces.cli.common import (
    chain_option,
    emit,
    json_option,
    open_grimoire,
    print_json,
    say,
)

_hops_option = click.option("--hops", type=int, default=5, metavar="N", help="How far to go [5].")
_chain_option = chain_option("The chain, if several hold it.")


@click.command()
@click.argument("address", required=False)
@_chain_option
@click.option("--name", metavar="NAME", help="Call it this from now on, wherever it is printed.")
@click.option("--unname", is_flag=True, help="Take its name back.")
@json_option
def address(
    address: str | None, chain_id: int | None, name: str | None, unname: bool, as_json: bool
) -> None:
    """Show an address's funder, dealings and alerts, or name it.

    Without ADDRESS, list the names given.

    \b
    golem address 0x098b…
    golem address 0x098b… --name "Bridge thief"
    """
    if name is not None and unname:
        raise click.UsageError("give --name or --unname, not both")
    if address is None and (name is not None or unname):
        raise click.UsageError("give the ADDRESS to name")
    grimoire, show = open_grimoire(), render.investigation
    if address is None:
        given = grimoire.address_names()
        given = [one for one in given if chain_id is None or one.chain_id in (None, chain_id)]
        emit(given, as_json, show.print_names, empty="No address has been named.")
    elif name is not None:
        emit([grimoire.name_address(address, name, chain_id=chain_id)], as_json, show.print_names)
    elif unname:
        taken = grimoire.unname_address(address, chain_id=chain_id)
        emit(taken, as_json, lambda _: say(f"{taken[0].address} is no longer {taken[0].name}."))
    else:
        profile = grimoire.address(address, chain_id=chain_id)
        emit([profile], as_json, lambda _: show.print_profile(profile))


@click.command()
@click.argument("start", metavar="HASH|ADDRESS")
@click.option("--back", is_flag=True, help="Find where the value came from.")
@_hops_option
@_chain_option
@json_option
def trail(start: str, back: bool, hops: int, chain_id: int | None, as_json: bool) -> None:
    """Follow the money, through swaps and from hand to hand.

    With --json, each transfer is a row, and where the trail ends is said on standard error.
    """
    found = open_grimoire().trail(start, back=back, hops=hops, chain_id=chain_id)
    if not as_json:
        render.investigation.print_trail(found)
        return
    print_json(found.steps)
    for line in (*(f"{end.address}: {end.words}; {end.why}." for end in found.ends), *found.notes):
        say(line)


@click.command()
@click.argument("tx_hash", metavar="HASH")
@click.option("--note", "notes", multiple=True, metavar="TEXT", help="A paragraph of your own.")
@_hops_option
@_chain_option
@json_option
def report(
    tx_hash: str, notes: tuple[str, ...], hops: int, chain_id: int | None, as_json: bool
) -> None:
    """Write up an incident in Markdown.

    \b
    golem report 0xc28f… --note "The bridge is paused." > incident.md
    """
    written = open_grimoire().report(tx_hash, hops=hops, notes=notes, chain_id=chain_id)
    emit([written], as_json, lambda _: click.echo(written.markdown, nl=False))
