"""Settings from `GOLEM_*` and `BARDO_*` variables."""

import logging
import re
import tomllib
import typing
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from pipeline.core.config.notify import url_variable
from pipeline.core.config.schema import SEQUENCES, Key, leaves, nearest, unwrap

log = logging.getLogger(__name__)

# Short names. The long one, GOLEM_<SECTION>_<KEY>, works for every key and wins.
ALIASES: dict[str, tuple[str, ...]] = {
    "GOLEM_DATA_DIR": ("store.data_dir",),
    "GOLEM_NAME": ("golem.name",),
    "GOLEM_STRATEGY_CATEGORY": ("golem.strategy_category",),
    "GOLEM_NETWORK": ("golem.network",),
    "GOLEM_MODE": ("golem.mode", "compute.mode"),
    "GOLEM_FUNDING": ("golem.funding",),
    "GOLEM_CUSTODY_MODE": ("golem.custody_mode", "custody.mode"),
    "GOLEM_TRANSFER_RESTRICTION": ("golem.transfer_restriction",),
    "GOLEM_TICK_INTERVAL": ("heartbeat.base_interval_seconds",),
    "GOLEM_DELIBERATION_THRESHOLD": ("heartbeat.base_deliberation_threshold",),
    "GOLEM_MAX_DAILY_COST": ("heartbeat.max_daily_cost_usd",),
    "GOLEM_INFERENCE_PAYMENT": ("inference.payment",),
    "GOLEM_INFERENCE_DAILY_BUDGET": ("inference.daily_budget_usd",),
    "GOLEM_SPEND_LIMIT_TX": ("safety.spending_limits.per_transaction",),
    "GOLEM_SPEND_LIMIT_DAILY": ("safety.spending_limits.per_day",),
    "GOLEM_SUCCESSION_AUTO": ("succession.auto",),
    "GOLEM_SUCCESSION_BUDGET": ("succession.budget_usdc",),
    "GOLEM_ORACLE_ENABLED": ("oracle.enabled",),
    "GOLEM_DAIMON_ENABLED": ("daimon.enabled",),
    "GOLEM_APPRAISAL_MODEL": ("daimon.appraisal_model",),
    "GOLEM_DREAMS_ENABLED": ("dreams.enabled",),
    "GOLEM_DREAM_SCHEDULE": ("dreams.schedule",),
    "GOLEM_DREAM_INFERENCE_PROVIDER": ("dreams.inference_provider",),
    "GOLEM_COMPUTE_TIER": ("compute.tier",),
    "BARDO_STYX_ENABLED": ("styx.enabled",),
    "BARDO_STYX_HOST": ("styx.host",),
    "BARDO_CLADE_ENABLED": ("styx.clade.enabled",),
    "BARDO_STYX_DAILY_BUDGET": ("styx.budget.daily_budget",),
    "BARDO_STYX_MONTHLY_BUDGET": ("styx.budget.monthly_budget",),
    "BARDO_IMMORTAL": ("mortality.immortal",),
    "BARDO_MORTALITY_ENABLED": ("mortality.economic.enabled",),
    "BARDO_STOCHASTIC_SEED": ("mortality.stochastic.seed",),
    "BARDO_MIRAGE_URL": ("mirage.url",),
    "BARDO_MIRAGE_HOST": ("mirage.host",),
    "BARDO_MIRAGE_PORT": ("mirage.port",),
    "BARDO_MIRAGE_TIMEOUT_MS": ("mirage.timeout_ms",),
    "BARDO_MIRAGE_RETRY_ATTEMPTS": ("mirage.retry_attempts",),
    "BARDO_MIRAGE_RETRY_BACKOFF_MS": ("mirage.retry_backoff_ms",),
}
CONFIG_VARIABLE = "GOLEM_CONFIG"
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True)
_BOOLEANS |= dict.fromkeys(("0", "false", "no", "off"), False)


def overrides(
    environ: Mapping[str, str], destinations: Iterable[str] = ()
) -> Iterator[tuple[str, Key, object]]:
    """List (variable, key, value), weakest first. An empty variable counts as unset.

    `destinations` are the file's, whose names a variable cannot always spell.
    """
    spelled = {url_variable(name): name for name in destinations}
    names = [name for name in environ if name.startswith(("GOLEM_", "BARDO_"))]
    for name in sorted(names, key=lambda name: (name not in ALIASES, name)):
        text = environ[name].strip()
        if not text or name == CONFIG_VARIABLE:
            continue
        if found := re.fullmatch(r"GOLEM_NOTIFY_(\w+)_URL", name):
            yield name, ("notify", spelled.get(name, found[1].lower()), "url"), text
            continue
        keys = [tuple(key.split(".")) for key in ALIASES.get(name, ())]
        if not keys and name in _long_names():
            keys = [_long_names()[name]]
        # Only a warning: containers and other programs set variables with these prefixes too.
        if not keys and (meant := nearest(name, [*ALIASES, *_long_names(), CONFIG_VARIABLE], 0.88)):
            log.warning("%s is not a setting and is ignored; did you mean %s?", name, meant)
        for key in keys:
            yield name, key, _parse(text, unwrap(_types()[key])[0])


@cache
def _types() -> dict[Key, Any]:
    return dict(leaves())


@cache
def _long_names() -> dict[str, Key]:
    return {"_".join(("GOLEM", *key)).upper(): key for key in _types()}


def _parse(text: str, bare: Any) -> object:
    """Read a value of the given type. What does not parse stays text, for `check` to refuse."""
    kind, members = typing.get_origin(bare) or bare, typing.get_args(bare)
    try:
        if kind is bool:
            return _BOOLEANS.get(text.lower(), text)
        if kind in (int, float):
            return typing.cast(object, kind(text))
        if kind is typing.Literal:
            return next((choice for choice in members if str(choice) == text.lower()), text)
        if kind in (dict, Mapping) or (kind in SEQUENCES and text.startswith("[")):
            return typing.cast(object, tomllib.loads(f"value = {text}")["value"])
    except ValueError:
        return text
    if kind in SEQUENCES:
        items = (item.strip() for item in text.split(","))
        return [_parse(item, unwrap(members[0])[0]) for item in items if item]
    return text
