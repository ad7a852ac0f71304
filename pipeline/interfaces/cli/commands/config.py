"""`golem config`."""

import json

import click

from pipeline.core.taint import terminal_safe
from pipeline.interfaces.cli.common import config_source, emit, json_option

_SOURCE_COLUMN = 60


@click.command("config")
@click.argument("prefix", default="")
@click.option("--changed", is_flag=True, help="Leave out the defaults.")
@json_option
def config(prefix: str, changed: bool, as_json: bool) -> None:
    """Print the settings in force, and where each came from.

    PREFIX picks a section or a key, as in `golem config store`. Secrets are masked.
    """
    from pipeline.core.config.loader import list_settings
    from pipeline.core.config.schema import nearest

    path, flags = config_source()
    everything = list_settings(path, flags=flags)
    chosen = [s for s in everything if not prefix or f"{s.key}.".startswith(f"{prefix}.")]
    if not chosen:
        names = {name for s in everything for name in (s.key, s.key.rpartition(".")[0])}
        raise click.UsageError(f"no setting {prefix!r}; the nearest is {nearest(prefix, names)}")
    shown = [setting for setting in chosen if not changed or setting.source != "default"]
    told = "\n".join(_line(setting.key, setting.value, setting.source) for setting in shown)
    emit(
        shown,
        as_json,
        lambda _: click.echo(told),
        empty="These settings are all at their defaults.",
    )


def _line(key: str, value: object, source: str) -> str:
    line = f"{key} = {'(not set)' if value is None else json.dumps(value, ensure_ascii=False)}"
    return terminal_safe(f"{line:{_SOURCE_COLUMN}} # {source}")
