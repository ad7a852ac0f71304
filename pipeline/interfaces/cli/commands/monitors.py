"""`golem monitors`."""

from typing import TYPE_CHECKING

import click

from pipeline.interfaces.cli.common import emit, json_option, open_grimoire, say

if TYPE_CHECKING:
    from pipeline.core.config.monitors import MonitorConfig
    from pipeline.interfaces.verbs.monitors import Monitor, MonitorAlert


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def monitors(context: click.Context, as_json: bool) -> None:
    """Check and list your own rules, or try them on stored history."""
    context.meta["golem.json"] = as_json
    if context.invoked_subcommand is None:
        empty = "There is no monitor. Add [[monitors]] to the settings."
        emit(open_grimoire().monitors(), as_json, _print_monitors, empty=empty)


@monitors.command("test")
@click.argument("name", required=False)
@click.option("--since", metavar="SPAN", help="Only the last so much of history, such as 7d.")
@json_option
def replay(name: str | None, since: str | None, as_json: bool) -> None:
    """Show what the monitor NAME, or each, would have fired on. Nothing is stored or sent."""
    grimoire = open_grimoire()
    fired = grimoire.monitors_test(name, since=since)
    has_rows = any(head.transactions for head in grimoire.store.heads().values())
    empty = "Nothing would have fired." if has_rows else "The store is empty; ingest some history."
    emit(fired, _wants_json(as_json), _print_replay, empty=empty)
    if has_rows and not _wants_json(as_json):
        chains = {str(chain_id) for chain_id in grimoire.store.heads()}
        for each in grimoire.config.monitors:
            if name in (None, each.name):
                say(_tally(each, fired, chains))


@monitors.command("fired")
@click.argument("name", required=False)
@click.option("-n", "--limit", type=click.IntRange(1), default=50, help="How many. Default: 50.")
@json_option
def list_fired(name: str | None, limit: int, as_json: bool) -> None:
    """List what the monitor NAME, or each, has fired on, and whether it was delivered."""
    fired = open_grimoire().monitors_fired(name, limit=limit)
    emit(fired, _wants_json(as_json), _print_alerts, empty="No monitor has fired.")


def _wants_json(as_json: bool) -> bool:
    return as_json or bool(click.get_current_context().meta["golem.json"])


def _print_monitors(listed: "list[Monitor]") -> None:
    from pipeline.interfaces.cli.render.page import Page

    page = Page()
    for each in listed:
        reach = f"to {', '.join(each.notify)}" if each.notify else "to no [notify] destination"
        page.heading(each.name, f"{each.severity}, {reach}; alerts so far: {each.alerts:,}")
        page.line([_condition(*pair) for pair in each.conditions.items()], lead="  ")
        if each.addresses:
            page.line(each.addresses, lead="  ")
    page.print()


def _condition(key: str, value: object) -> str:
    if isinstance(value, float):
        return f"{key} {value:,.15g}"
    text = ", ".join(value) if isinstance(value, tuple) else " ".join(str(value).split())
    return key if value is True else f"{key} {text}"


def _print_replay(fired: "list[MonitorAlert]") -> None:
    _print_alerts([each for each in fired if not each.held])


def _tally(monitor: "MonitorConfig", fired: "list[MonitorAlert]", chains: set[str]) -> str:
    """A silent monitor is named too, with the chains on which it could not be tried."""
    count = sum(each.monitor == monitor.name and not each.held for each in fired)
    text = f"{monitor.name} would have sent {count:,} message{'s' * (count != 1)}."
    named = {each.strip().partition(":")[0] for each in monitor.addresses if ":" in each}
    if missing := sorted(named - chains):
        text += f" The store holds nothing of chain {', '.join(missing)}."
    return text


def _print_alerts(fired: "list[MonitorAlert]") -> None:
    from pipeline.interfaces.cli.render.page import Page

    page = Page()
    for each in fired:
        lead = "WITHDRAWN" if each.withdrawn else each.severity.upper()
        block = "" if each.block_number is None else f" block {each.block_number}"
        page.heading(f"{lead} · {each.monitor}", f"chain {each.chain_id}{block}")
        page.line([each.summary], lead="  ")
        if more := [*filter(None, [each.hash]), *map(": ".join, each.delivery.items())]:
            page.line(more, lead="  ")
    page.print()
