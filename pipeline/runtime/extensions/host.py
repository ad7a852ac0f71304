"""One process's extensions, and the events and shared state that they see."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, Protocol

from pipeline.core.config import GolemConfig
from pipeline.core.context import Context
from pipeline.core.cortex import CorticalState
from pipeline.core.errors import ExtensionError, GolemError
from pipeline.core.events import ExtensionFailed, ResourceWarning, ShutdownInitiated
from pipeline.core.extension import Extension
from pipeline.core.fabric import EventFabric
from pipeline.core.identity import GolemId
from pipeline.core.taint import TaintedString
from pipeline.runtime.extensions.loading import load_extensions
from pipeline.runtime.extensions.registry import ExtensionRegistry
from pipeline.runtime.extensions.rules import Rules
from storage import Store

_log = logging.getLogger(__name__)


class Tools(Protocol):
    def call(self, name: str, arguments: Mapping[str, Any], caller: str) -> dict[str, Any]: ...


# The tools are verbs, which live above the runtime, so whoever starts a host brings them.
ToolboxFactory = Callable[["Host"], Tools]


class Host:
    """With `strict`, an extension that fails to load is an error: it may have been the gate."""

    def __init__(
        self, config: GolemConfig, store: Store, toolbox: ToolboxFactory, *, strict: bool = False
    ) -> None:
        self.config = config
        self.store = store
        self._toolbox = cache(partial(toolbox, self))
        self.events = EventFabric()
        self.cortex = CorticalState(store.path)
        self.golem_id = GolemId.parse(store.id) if store.id else None
        self.name = config.golem.name or (self.golem_id.default_name if self.golem_id else "golem")
        self.failures: Counter[tuple[str, str]] = Counter()
        extensions, self.unloaded = load_extensions(config.extensions)
        if config.routing.rules:
            extensions.append(Rules())
        if self.unloaded and strict:
            raise self.unloaded[0]
        self.registry = ExtensionRegistry(
            extensions, limits=config.extensions, context_for=self._context, report=self.report
        )

    def open(self) -> None:
        if self.registry.having("on_session"):
            self.registry.notify("on_session", "resume" if self.store.heads() else "start")
        for error in self.unloaded:
            self.report(error, "load")

    def close(self) -> None:
        self.events.emit(ShutdownInitiated())
        self.registry.notify("on_session", "close")
        self.events.close()
        self.registry.notify("on_end")
        self.registry.close()

    def report(self, error: GolemError, hook: str) -> None:
        name = error.extension if isinstance(error, ExtensionError) else "golem"
        self.failures[name, hook] += 1
        count = self.failures[name, hook]
        # A hook that fails on every batch is logged the 1st, 10th, 100th time and so on.
        if str(count).rstrip("0") == "1":
            times = f" (failure {count:,})" if count > 1 else ""
            _log.warning("%s%s", error, times)
        self.events.emit(ExtensionFailed(name, TaintedString(str(error))))
        self.cortex.write_engine(extension_failures=min(self.failures.total(), 2**32 - 1))
        # Ingest is waiting on `signals`, so the agent's thread passes those failures on.
        if hook not in ("on_error", "signals"):
            self.registry.notify("on_error", error)

    def warn(self, resource: str, message: str) -> None:
        _log.warning("%s", message)
        self.events.emit(ResourceWarning(resource, message))

    def _context(self, extension: Extension) -> Context:
        async def call_tool(name: str, /, **arguments: Any) -> Any:
            return await asyncio.to_thread(self._toolbox().call, name, arguments, extension.name)

        return Context(
            config=self.config,
            settings=self.config.extensions.settings.get(extension.name, {}),
            golem_id=self.golem_id,
            golem_name=self.name,
            events=self.events,
            cortex=self.cortex,
            call_tool=call_tool,
        )
