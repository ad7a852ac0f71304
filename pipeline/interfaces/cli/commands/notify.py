"""`golem notify`."""

import click

from pipeline.core.taint import terminal_safe
from pipeline.interfaces.cli.common import emit, json_option, open_grimoire


@click.group()
def notify() -> None:
    """Try the destinations of messages."""


@notify.command("test")
@click.argument("name", required=False)
@json_option
def send_test(name: str | None, as_json: bool) -> None:
    """Send a test message to the destination NAME, or to each.

    It exits with 1 if any did not take it.
    """
    results = open_grimoire().notify_test(name)
    lines = [f"{r.name}: {'delivered' if r.ok else f'failed ({r.problem})'}" for r in results]
    emit(results, as_json, lambda _: click.echo("\n".join(map(terminal_safe, lines))))
    if not all(result.ok for result in results):
        raise click.exceptions.Exit(1)
