"""`golem demo`."""

import shlex
import sys
from typing import TYPE_CHECKING

import click

from pipeline.interfaces.cli import render
from pipeline.interfaces.cli.commands.serve import port_option, run_server
from pipeline.interfaces.cli.common import (
    json_option,
    kernels_compiling,
    open_grimoire,
    print_json,
    prints_to_stderr,
    say,
    settings,
)

if TYPE_CHECKING:
    from pipeline.interfaces.grimoire import Grimoire
    from pipeline.sources.simulated import Incident

_DEMO_DIR = "golem-demo"
_SHOWN = 8
_SEARCHED = 100


@click.command()
@click.option("--serve", is_flag=True, help="Then open the web page on it.")
@port_option
@json_option
def demo(serve: bool, port: int | None, as_json: bool) -> None:
    """Run a simulated chain with planted incidents.

    The store is ./golem-demo, unless a flag or a setting names another.
    """
    from pipeline.core.config import GolemConfig

    chosen = settings().store.data_dir != GolemConfig().store.data_dir
    grimoire = open_grimoire({"web.port": port} | ({} if chosen else {"store.data_dir": _DEMO_DIR}))
    say("This chain is SIMULATED: two hours of made-up traffic, scored by the real engine.\n")
    with kernels_compiling(), prints_to_stderr():
        incidents = grimoire.demo()
    if as_json:
        print_json(grimoire.top(_SHOWN))
    else:
        _show(grimoire, incidents)
    if serve:
        run_server(grimoire, open_browser=sys.stdout.isatty())


def _show(grimoire: "Grimoire", incidents: "list[Incident]") -> None:
    queue = grimoire.top(_SEARCHED)
    render.queue.print_queue(queue[:_SHOWN], grimoire.config, grimoire.store)
    ranks = {row.hash: rank for rank, row in enumerate(queue, 1)}
    click.echo(f"\nPlanted among {grimoire.status().transactions:,} simulated transactions:")
    for incident in sorted(incidents, key=lambda planted: ranks.get(planted.hash, _SEARCHED + 1)):
        place = f"rank {ranks[incident.hash]}" if incident.hash in ranks else "missed"
        click.echo(f"  {place:8} {incident.hash[:10]}…  {incident.name}")
    click.echo(f"\nNext:\n  export GOLEM_DATA_DIR={shlex.quote(str(grimoire.store.path))}")
    click.echo(f"  golem explain {queue[0].hash}\n  golem report {incidents[0].hash}")
    click.echo("  golem drift\n  golem serve")
