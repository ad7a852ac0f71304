"""`golem config`."""

from typing import TYPE_CHECKING

import click

from pipeline.interfaces.cli.common import config_source, emit, json_option

if TYPE_CHECKING:
    from pipeline.core.config.loader import Setting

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
    shown = (setting for setting in chosen if not changed or setting.source != "default")
    emit(shown, as_json, _print_settings, empty="These settings are all at their defaults.")


def _print_settings(settings: list["Setting"]) -> None:
    import json

    from pipeline.core.taint import terminal_safe

    for setting in settings:
        value = json.dumps(setting.value, ensure_ascii=False)
        line = f"{setting.key} = {'(not set)' if setting.value is None else value}"
        click.echo(terminal_safe(f"{line:{_SOURCE_COLUMN}} # {setting.source}"))


COMMANDS = [config]
