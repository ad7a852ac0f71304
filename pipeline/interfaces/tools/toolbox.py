"""Every tool call, from an MCP client or an extension, passes through here."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec

from pipeline.core.errors import UsageError
from pipeline.core.events import ToolComplete, ToolStart
from pipeline.core.messages import Block, ToolCall, ToolResult
from pipeline.interfaces.tools.replies import reply_of
from pipeline.interfaces.tools.tools import TOOLS, Tool
from pipeline.interfaces.verbs.access import Access
from pipeline.learning.labels.authors import AGENT_PREFIX, is_model
from pipeline.runtime.engine.stores import golem_errors
from pipeline.runtime.extensions.host import Host
from storage.types.entries import LabelEntry


class Toolbox:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._registry = host.registry
        self._access = Access(host.config, Toolbox, host.store.path)
        writable = host.config.mcp.allow_writes
        self.tools = {name: tool for name, tool in TOOLS.items() if writable or not tool.writes}

    def call(self, name: str, arguments: Mapping[str, Any], caller: str) -> dict[str, Any]:
        """Give a bounded reply, or raise a `GolemError`."""
        asked = ToolCall(name, dict(arguments), self._parse(name, arguments).writes)
        call = self._registry.gate("on_tool_call", asked, strict=True)
        if isinstance(call, Block):
            raise UsageError(f"the call was blocked by {call.reason}")
        # A modified call is checked like any other.
        tool = self._parse(call.name, call.arguments)
        self._registry.notify("on_tool_execution_start", call)
        self._host.events.emit(ToolStart(call.name))
        started, failed = time.perf_counter(), True
        try:
            with golem_errors():
                page = tool.run(self._access, AGENT_PREFIX + caller)
            result, failed = ToolResult(call, tuple(msgspec.to_builtins(page.rows))), False
            self._registry.notify("on_tool_execution_update", result)
        finally:
            milliseconds = 1000 * (time.perf_counter() - started)
            self._host.events.emit(ToolComplete(call.name, milliseconds, failed))
            self._registry.notify("on_tool_execution_end", call)
        rows = self._registry.transform("on_tool_result", result, strict=True).rows
        limits = self._host.config.mcp
        return reply_of(
            call.name,
            rows,
            more=page.more,
            extras=page.extras,
            limits=limits,
            model_labels=self._by_models(),
        )

    def _parse(self, name: str, arguments: Mapping[str, Any]) -> Tool:
        if name in TOOLS and name not in self.tools:
            raise UsageError(f"{name} writes, and mcp.allow_writes (--allow-writes) is off")
        if name not in TOOLS:
            raise UsageError(f"unknown tool {name!r}; the tools are {', '.join(self.tools)}")
        try:
            return msgspec.convert(arguments, TOOLS[name], strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            known = ", ".join(TOOLS[name].__struct_fields__)
            raise UsageError(f"bad arguments for {name}({known}): {error}") from None

    def _by_models(self) -> set[str]:
        with golem_errors():
            labels = self._access.store.journal.every(LabelEntry)
        return {given.label for given in labels if is_model(given.author)}
