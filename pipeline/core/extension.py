"""The class that extensions derive from."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from pipeline.core.context import Context
from pipeline.core.errors import GolemError
from pipeline.core.messages import (
    Action,
    Alert,
    Analyser,
    Case,
    Message,
    Routed,
    SessionReason,
    Steer,
    ToolCall,
    ToolResult,
    Turn,
    Verdict,
)

_T = TypeVar("_T")
Reply: TypeAlias = _T | Awaitable[_T] | None


class Extension:
    """Override the methods you need, as `def` or `async def`.

    They run on a thread of the extension's own, under a time limit. An extension runs after those
    it depends on, which must be in its layer or a lower one.
    """

    name: str = ""
    layer: int = 0
    depends_on: Sequence[str] = ()
    analysers: Sequence[Analyser] = ()

    def signals(self, transactions: Any, logs: Any, ctx: Context) -> Reply[Mapping[str, Any]]:
        """Give named signals for two Arrow tables: a strength from 0 to 1 for each transaction.

        Ingest waits for this one, so it has a second thread.
        """

    def analyse(self, case: Case, ctx: Context) -> Reply[Verdict]:
        """Judge a case as `case.analyser`, one of `analysers`. None abstains."""

    def on_session(self, reason: SessionReason, ctx: Context) -> Reply[None]:
        """The process starts on a new store, resumes an old one, or closes."""

    def on_input(self, alert: Alert, ctx: Context) -> Reply[Action]:
        """An alert is about to be routed. Blocking it leaves it in the queue, unjudged."""

    def on_before_agent_start(self, turn: Turn, ctx: Context) -> Reply[None]:
        """A turn has alerts to route."""

    def on_agent_start(self, case: Case, ctx: Context) -> Reply[None]:
        """An analyser is about to judge a case."""

    def on_turn_start(self, turn: Turn, ctx: Context) -> Reply[None]:
        """A Theta tick has passed, with or without alerts."""

    def on_context(self, messages: tuple[Message, ...], ctx: Context) -> Reply[tuple[Message, ...]]:
        """Return other messages for the analyser."""

    def on_before_provider_request(self, case: Case, ctx: Context) -> Reply[Action]:
        """The last word before money is spent on a case."""

    def on_tool_call(self, call: ToolCall, ctx: Context) -> Reply[Action]:
        """Allow, modify or block a tool call. Raising or hanging blocks it."""

    def on_tool_execution_start(self, call: ToolCall, ctx: Context) -> Reply[None]:
        """A call has passed the gate."""

    def on_tool_execution_update(self, result: ToolResult, ctx: Context) -> Reply[None]:
        """A tool has produced rows."""

    def on_tool_execution_end(self, call: ToolCall, ctx: Context) -> Reply[None]:
        """A tool has finished or failed."""

    def on_tool_result(self, result: ToolResult, ctx: Context) -> Reply[ToolResult]:
        """Return another result for the caller. Raising or hanging withholds it."""

    def on_turn_end(self, routed: tuple[Routed, ...], ctx: Context) -> Reply[None]:
        """A turn's verdicts are in the journal."""

    def on_agent_end(self, routed: Routed, ctx: Context) -> Reply[None]:
        """An analyser has answered, abstained or failed."""

    def on_after_turn(self, turn: Turn, ctx: Context) -> Reply[None]:
        """Every extension has seen the turn end: the time for upkeep."""

    def on_system_prompt(self, prompt: str, ctx: Context) -> Reply[str]:
        """Return another system prompt for the analyser."""

    def on_steer(self, steer: Steer, ctx: Context) -> Reply[None]:
        """Someone has labelled, muted or watched since the last turn."""

    def on_send_message(self, alert: Alert, ctx: Context) -> Reply[None]:
        """An alert has been committed. Override this to be an alert sink."""

    def on_debug(self, line: str, ctx: Context) -> Reply[None]:
        """Why an alert got its tier and its analyser."""

    def on_error(self, error: GolemError, ctx: Context) -> Reply[None]:
        """An extension or a turn has failed."""

    def on_end(self, ctx: Context) -> Reply[None]:
        """The last call of the process."""


HOOKS = tuple(name for name in vars(Extension) if name.startswith("on_"))
