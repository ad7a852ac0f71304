"""`golem sql`."""

import sys

import click

from pipeline.interfaces.cli.common import json_option, open_grimoire, print_json, say

_TABLE_ROWS = 1_000


@click.command()
@click.argument("query")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header.")
@json_option
def sql(query: str, as_csv: bool, as_json: bool) -> None:
    """Run read-only SQL over every tier.

    The dialect is DuckDB's; `SHOW TABLES` lists the views. A QUERY of - is read from standard
    input.

    \b
    golem sql "SELECT protocol, count(*) FROM transactions GROUP BY 1 ORDER BY 2 DESC LIMIT 10"
    """
    from pipeline.interfaces.sql_text import csv_text, table_text
    from storage import Limits

    if as_csv and as_json:
        raise click.UsageError("choose one of --csv and --json")
    text = sys.stdin.read() if query == "-" else query
    # Columns are aligned over the whole result, so a table is bounded; CSV and JSON stream.
    limits = None if as_csv or as_json else Limits(rows=_TABLE_ROWS)
    for number, page in enumerate(open_grimoire().sql_pages(text, limits=limits)):
        if as_json:
            print_json(dict(zip(page.columns, row, strict=True)) for row in page.rows)
        elif as_csv:
            shown = sys.stdout.isatty()
            click.echo(csv_text(page, header=number == 0, terminal=shown), nl=False, color=True)
        else:
            click.echo(table_text(page, shorten=sys.stdout.isatty()))
            if page.truncated:
                say(f"Only the first {len(page.rows):,} rows; --csv and --json print them all.")
