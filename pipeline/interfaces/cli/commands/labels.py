"""`golem label`, `classify`, `watch` and `families`."""

import getpass
from pathlib import Path
from typing import Any

import click

from pipeline.interfaces.cli import render
from pipeline.interfaces.cli.common import (
    EXIT_REJECTED,
    chain_option,
    emit,
    json_option,
    open_grimoire,
    say,
)

_MISSING_SHOWN = 10


def _login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


@click.command()
@click.argument("words", nargs=-1, metavar="[HASH] [NAME]")
@click.option("--note", metavar="TEXT", help="Keep a remark with the label.")
@click.option("--mute", is_flag=True, help="Take its look-alikes out of the queue.")
@click.option("--csv", "path", type=Path, metavar="FILE", help="Columns hash, label; note, mute.")
@click.option("--list", "listing", is_flag=True, help="List the labels, or those of one NAME.")
@click.option("--undo", is_flag=True, help="Take back the label NAME of HASH, or all its labels.")
@click.option("--author", default=_login_name, metavar="WHO", help="Default: your login name.")
@chain_option("The chain, if several hold this hash.")
@json_option
def label(
    words: tuple[str, ...],
    path: Path | None,
    listing: bool,
    undo: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Teach Golem what a transaction is.

    The names "important" and "boring" move the signals' weights. Any other is a category.

    \b
    golem label 0x5c50… "rollup batch" --mute
    golem label 0x5c50… important --note "drained the vault"
    golem label --csv labels.csv
    golem label --undo 0x5c50…
    """
    note, mute, chain_id = options.pop("note"), options["mute"], options["chain_id"]
    listing = listing or not (words or path or undo or mute or note)
    counts = (0,) if path else (0, 1) if listing else (1, 2) if undo else (2,)
    if listing + undo + bool(path) > 1 or len(words) not in counts:
        raise click.UsageError("give HASH NAME, --csv FILE, --list [NAME] or --undo HASH [NAME]")
    if (mute and (listing or undo)) or (note is not None and (listing or undo or path)):
        raise click.UsageError("--mute goes with HASH NAME or --csv, and --note with HASH NAME")
    if path:
        _label_file(path, as_json, **options)
    elif listing:
        labels = open_grimoire().labels(*words, chain_id=chain_id)
        emit(labels, as_json, render.labels.print_labels, empty="There are no such labels.")
    elif undo:
        emit(
            open_grimoire().unlabel(*words, chain_id=chain_id), as_json, render.labels.print_labels
        )
        say("Taken back.")
    else:
        given = open_grimoire().label(*words, note=note, **options)
        emit([given], as_json, render.labels.print_labels)
        if given.mute:
            say("Its look-alikes leave the queue. `golem top --muted` shows them.")
        if given.quarantined:
            say("Near copies have another label, so `classify` does not learn from this one.")


def _label_file(path: Path, as_json: bool, **options: Any) -> None:
    done = open_grimoire().label_file(path, **options)
    told = f"{done.added} added, {done.unchanged} unchanged, {len(done.missing)} not stored"
    emit([done], as_json, lambda _: click.echo(told))
    if done.missing:
        shown = "\n".join(done.missing[:_MISSING_SHOWN])
        more = "\n…; --json lists them all" if len(done.missing) > _MISSING_SHOWN else ""
        say(f"Ingest these, then give the file again:\n{shown}{more}")
        raise click.exceptions.Exit(EXIT_REJECTED)


@click.command()
@click.argument("hashes", nargs=-1, required=True, metavar="HASH...")
@chain_option("The chain, if several hold a hash.")
@json_option
def classify(hashes: tuple[str, ...], chain_id: int | None, as_json: bool) -> None:
    """Sort transactions into the categories you labelled.

    The answer is "unknown" when no category is near, or two are equally near.
    """
    answers = open_grimoire().classify(hashes, chain_id=chain_id)
    emit(answers, as_json, render.labels.print_classifications)
    if not answers[0].candidates:
        say("There are no categories yet. Teach some with `golem label HASH NAME`.")


@click.command()
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
@click.option("--note", metavar="TEXT", help="Shown beside the address in the queue.")
@click.option("--undo", is_flag=True, help="Stop watching.")
@click.option("--list", "listing", is_flag=True, help="List the watches, as no ADDRESS does.")
@chain_option("Watch on this chain only.")
@json_option
def watch(
    addresses: tuple[str, ...],
    note: str | None,
    undo: bool,
    listing: bool,
    chain_id: int | None,
    as_json: bool,
) -> None:
    """Raise whatever touches an address.

    It may be the sender, the callee, a log's emitter or a party to a transfer.
    """
    from pipeline.evm.transaction import checked_hex

    if (listing and addresses) or ((undo or note) and not addresses) or (undo and note):
        raise click.UsageError("give ADDRESS... [--note TEXT], --undo ADDRESS..., or --list")
    grimoire, wanted = open_grimoire(), [checked_hex(text, "address", 40) for text in addresses]
    if not wanted:
        watches = [
            w for w in grimoire.watches() if chain_id is None or w.chain_id in (None, chain_id)
        ]
    elif undo:
        watches = [w for address in wanted for w in grimoire.unwatch(address, chain_id=chain_id)]
        say("No longer watched:")
    else:
        watches = [grimoire.watch(address, chain_id=chain_id, note=note) for address in wanted]
    emit(watches, as_json, render.labels.print_watches, empty="No address is watched.")


@click.command()
@chain_option()
@json_option
def families(chain_id: int | None, as_json: bool) -> None:
    """List the families of contracts: tokens, routers, lenders, bridges, bots."""
    empty = "No families yet: they form as calls to contracts are stored, with their logs."
    emit(
        open_grimoire().families(chain_id=chain_id),
        as_json,
        render.labels.print_families,
        empty=empty,
    )
