"""Route stored transactions because someone asks, outside any ingest."""

from collections.abc import Sequence

from pipeline.core.config import GolemConfig
from pipeline.core.errors import ConfigError, ExtensionError
from pipeline.evm.account import account_of
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.learning.triage.reasons import reasons
from pipeline.runtime.engine.entries import settle
from pipeline.runtime.extensions.host import Host, ToolboxFactory
from pipeline.runtime.routing.inputs import alert_for
from pipeline.runtime.routing.results import Route
from pipeline.runtime.routing.turns import Turns
from storage import Store

_PATIENCE_SECONDS = 5


def route_stored(
    config: GolemConfig,
    store: Store,
    toolbox: ToolboxFactory,
    transactions: Sequence[Transaction],
    *,
    run: bool,
) -> list[Route]:
    host = Host(config, store, toolbox, strict=True)
    turns = Turns(host)
    if not run:
        return [turns.route(stored.row) for stored in transactions]
    if not any(extension.analysers for extension in host.registry.extensions):
        raise ConfigError(
            "no extension offers an analyser: set routing.rules = true, "
            "or name one under [extensions]"
        )
    names = Names(config, store)
    host.open()
    try:
        alerts = [
            alert_for(
                one.row,
                reasons(one.row, one.logs, names, one.calls),
                account_of(one, names).summary,
            )
            for one in transactions
        ]
        routes = turns.take(0, alerts)
    finally:
        host.close()
    settle(store, config, store.journal.last(), patience=_PATIENCE_SECONDS)
    for extension, hook in host.failures:
        if hook == "analyse":
            raise ExtensionError(
                extension, "failed to analyse a transaction; other verdicts were kept"
            )
    return routes
