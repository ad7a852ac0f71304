"""`golem mcp`."""

import click

from pipeline.interfaces.cli.common import settings


@click.command("mcp")
@click.option("--allow-writes", is_flag=True, help="Also offer the label tool.")
def mcp(allow_writes: bool) -> None:
    """Serve tools to an LLM agent, on standard input and output.

    Give your MCP client the command `golem --data-dir /path/to/store mcp`.
    """
    from importlib.util import find_spec

    if find_spec("mcp") is None:
        raise click.ClickException("this needs the MCP SDK: pip install 'golem-grimoire[mcp]'")
    from pipeline.interfaces.mcp.server import serve

    serve(settings({"mcp.allow_writes": allow_writes or None}))
