"""`golem serve`."""

import threading
from typing import TYPE_CHECKING

import click

from pipeline.interfaces.cli.common import open_grimoire, say

if TYPE_CHECKING:
    from pipeline.interfaces.grimoire import Grimoire

port_option = click.option(
    "--port", type=click.IntRange(0, 65_535), help="Default: 8321. 0 takes any free port."
)


@click.command()
@port_option
@click.option("--host", help="Default: 127.0.0.1. Beyond loopback, set GOLEM_WEB_TOKEN.")
def serve(port: int | None, host: str | None) -> None:
    """Serve the web page and its JSON API."""
    run_server(open_grimoire({"web.port": port, "web.host": host}))


def run_server(grimoire: "Grimoire", *, open_browser: bool = False) -> None:
    import webbrowser

    from pipeline.interfaces.web import server

    def announce(url: str) -> None:
        say(f"Serving {grimoire.store.path} at {url} (Ctrl-C stops)")
        if open_browser:
            # A text browser would keep the call, and the server with it, waiting.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    server.serve(grimoire, announce)
