"""The one public object. The command line, the web page and the MCP server are faces of it."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from pipeline.core.config import GolemConfig, load_config
from pipeline.interfaces.verbs.access import Access
from pipeline.interfaces.verbs.agent import (
    field_choose,
    field_export,
    field_heads,
    field_import,
    field_record,
    route,
)
from pipeline.interfaces.verbs.backtest import backtest
from pipeline.interfaces.verbs.demo import demo
from pipeline.interfaces.verbs.follow import follow
from pipeline.interfaces.verbs.health import faults, revision
from pipeline.interfaces.verbs.inbox import folded
from pipeline.interfaces.verbs.ingest import ingest, ingest_records
from pipeline.interfaces.verbs.investigation import (
    address,
    address_names,
    name_address,
    report,
    trail,
    unname_address,
)
from pipeline.interfaces.verbs.labels import (
    classify,
    families,
    label,
    label_file,
    labels,
    mutes_of,
    unlabel,
    unwatch,
    watch,
    watches,
)
from pipeline.interfaces.verbs.memories import (
    advise,
    attention,
    consensus,
    drift,
    export_legacy,
    find,
    forget_regime,
    import_legacy,
    name_regime,
    recall,
    record_outcome,
    regime,
    settle_case,
    vote,
    when,
)
from pipeline.interfaces.verbs.monitors import monitors, monitors_fired, monitors_test
from pipeline.interfaces.verbs.notify import notify_test
from pipeline.interfaces.verbs.queue import explain, top
from pipeline.interfaces.verbs.recovery import backup, repair, restore
from pipeline.interfaces.verbs.similar import similar
from pipeline.interfaces.verbs.store import (
    compact,
    connect,
    prune,
    reindex,
    sql,
    sql_pages,
    status,
    verify,
)
from pipeline.interfaces.verbs.traffic import traffic, traffic_notes
from pipeline.runtime.engine.stores import golem_errors
from storage import Store

if TYPE_CHECKING:
    from pipeline.runtime.extensions.host import Host, Tools

P = ParamSpec("P")
R = TypeVar("R")


def _method(verb: Callable[Concatenate[Access, P], R]) -> "Callable[Concatenate[Grimoire, P], R]":
    """Bind a verb to a Grimoire's store, and raise the store's errors as `GolemError`s."""

    def returning(self: "Grimoire", *args: P.args, **options: P.kwargs) -> R:
        with golem_errors():
            return verb(self._access, *args, **options)

    def yielding(self: "Grimoire", *args: P.args, **options: P.kwargs) -> Iterator[Any]:
        with golem_errors():
            yield from cast(Iterator[Any], verb(self._access, *args, **options))

    method: Any = yielding if inspect.isgeneratorfunction(verb) else returning
    return functools.wraps(verb)(method)


def _toolbox(host: "Host") -> "Tools":
    from pipeline.interfaces.tools.toolbox import Toolbox

    return Toolbox(host)


class Grimoire:
    """A store, and every verb on it. It holds no lock between calls and needs no closing.

    `data_dir` beats `config`, which defaults to `golem.toml` and the environment.
    Every failure is a `GolemError`.
    """

    def __init__(
        self, data_dir: str | os.PathLike[str] | None = None, *, config: GolemConfig | None = None
    ) -> None:
        self._access = Access(config or load_config(), _toolbox, data_dir)

    @property
    def config(self) -> GolemConfig:
        return self._access.config

    @config.setter
    def config(self, config: GolemConfig) -> None:
        self._access.config = config

    @property
    def store(self) -> Store:
        """The store, which reads as empty until some process creates it."""
        return self._access.store

    ingest = _method(ingest)
    ingest_records = _method(ingest_records)

    follow = _method(follow)

    monitors = _method(monitors)
    monitors_test = _method(monitors_test)
    monitors_fired = _method(monitors_fired)
    notify_test = _method(notify_test)

    top = _method(top)
    explain = _method(explain)
    folded = _method(folded)

    similar = _method(similar)

    address = _method(address)
    trail = _method(trail)
    report = _method(report)
    name_address = _method(name_address)
    unname_address = _method(unname_address)
    address_names = _method(address_names)

    label = _method(label)
    label_file = _method(label_file)
    labels = _method(labels)
    unlabel = _method(unlabel)
    mutes_of = _method(mutes_of)
    classify = _method(classify)
    watch = _method(watch)
    unwatch = _method(unwatch)
    watches = _method(watches)
    families = _method(families)

    backtest = _method(backtest)

    find = _method(find)
    recall = _method(recall)
    drift = _method(drift)
    regime = _method(regime)
    when = _method(when)
    attention = _method(attention)
    name_regime = _method(name_regime)
    forget_regime = _method(forget_regime)
    advise = _method(advise)
    record_outcome = _method(record_outcome)
    consensus = _method(consensus)
    vote = _method(vote)
    settle_case = _method(settle_case)
    export_legacy = _method(export_legacy)
    import_legacy = _method(import_legacy)

    route = _method(route)
    field_record = _method(field_record)
    field_choose = _method(field_choose)
    field_heads = _method(field_heads)
    field_export = _method(field_export)
    field_import = _method(field_import)

    traffic = _method(traffic)
    traffic_notes = _method(traffic_notes)

    sql = _method(sql)
    sql_pages = _method(sql_pages)
    connect = _method(connect)
    status = _method(status)
    faults = _method(faults)
    revision = _method(revision)
    verify = _method(verify)
    compact = _method(compact)
    prune = _method(prune)
    reindex = _method(reindex)
    backup = _method(backup)
    restore = _method(restore)
    repair = _method(repair)

    demo = _method(demo)
