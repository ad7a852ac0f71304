"""Calls extensions in order, and keeps their failures away from the caller."""

import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pipeline.core.config.agent import ExtensionsConfig
from pipeline.core.context import Context
from pipeline.core.errors import ExtensionError
from pipeline.core.extension import HOOKS, Extension
from pipeline.core.messages import Allow, Block, Modify
from pipeline.core.taint import redact_urls, terminal_safe
from pipeline.runtime.extensions.hook_thread import HookThread, HungError, RaisedError
from pipeline.runtime.extensions.ordering import in_firing_order

Value = TypeVar("Value")
Report = Callable[[ExtensionError, str], None]  # the failure, and the hook's name

# After a hang a hook rests for this many time limits, doubled each time it hangs again.
_REST_FACTOR = 10


class ExtensionRegistry:
    """A checked, ordered set of extensions. Safe to call from several threads."""

    def __init__(
        self,
        extensions: Sequence[Extension],
        *,
        limits: ExtensionsConfig,
        context_for: Callable[[Extension], Context],
        report: Report,
    ) -> None:
        self.extensions = in_firing_order(extensions)
        self._limits = limits
        self._report = report
        self._contexts = {e.name: context_for(e) for e in self.extensions}
        self._threads = {
            (e.name, for_signals): HookThread(f"extension {e.name}")
            for e in self.extensions
            for for_signals in (False, True)
        }
        self._overriders = {
            hook: [
                e for e in self.extensions if getattr(type(e), hook) is not vars(Extension)[hook]
            ]
            for hook in (*HOOKS, "signals")
        }
        self._hangs: Counter[tuple[str, str]] = Counter()
        self._resting_until: dict[tuple[str, str], float] = {}

    def having(self, hook: str) -> list[Extension]:
        return self._overriders[hook]

    def is_resting(self, extension: Extension, hook: str) -> bool:
        return time.monotonic() < self._resting_until.get((extension.name, hook), 0)

    def call(self, extension: Extension, hook: str, *arguments: Any, gives: Any = object) -> Any:
        """Call one hook, which must give None or that type. Report a failure, then raise it."""
        try:
            value = self._call(extension, hook, arguments)
            if value is not None and not isinstance(value, gives):
                raise ExtensionError(extension.name, f"{hook} returned a {type(value).__name__}")
        except ExtensionError as error:
            self._report(error, hook)
            raise
        return value

    def notify(self, hook: str, *arguments: Any) -> None:
        for extension in self.having(hook):
            with suppress(ExtensionError):
                self.call(extension, hook, *arguments)

    def transform(self, hook: str, value: Value, *, strict: bool = False) -> Value:
        """Pass a value down the chain. A failing link is skipped, or raises if `strict`."""
        for extension in self.having(hook):
            try:
                changed = self.call(extension, hook, value, gives=type(value))
            except ExtensionError:
                if strict:
                    raise
            else:
                value = value if changed is None else changed
        return value

    def gate(self, hook: str, value: Value, *, strict: bool = False) -> Value | Block:
        """Ask each in turn: a block ends it, and each sees the last modification.

        A failing extension is skipped, or blocks if `strict`.
        """
        for extension in self.having(hook):
            try:
                action = self.call(extension, hook, value, gives=Allow | Modify | Block)
                if isinstance(action, Modify):
                    value = self._modified(extension, hook, value, action)
            except ExtensionError as error:
                if strict:
                    return Block(str(error))
            else:
                if isinstance(action, Block):
                    return Block(f"extension {extension.name}: {action.reason}")
        return value

    def close(self) -> None:
        for thread in self._threads.values():
            thread.close()

    def _modified(self, extension: Extension, hook: str, old: Value, action: Modify) -> Value:
        if isinstance(action.value, type(old)):
            return action.value
        error = ExtensionError(extension.name, f"{hook} must modify with a {type(old).__name__}")
        self._report(error, hook)
        raise error

    def _call(self, extension: Extension, hook: str, arguments: tuple[Any, ...]) -> Any:
        name, key = extension.name, (extension.name, hook)
        if self.is_resting(extension, hook):
            raise ExtensionError(name, f"{hook} was skipped because it hung earlier")
        seconds = {
            "signals": self._limits.signal_timeout_seconds,
            "analyse": self._limits.analyser_timeout_seconds,
        }.get(hook, self._limits.hook_timeout_seconds)
        thread = self._threads[name, hook == "signals"]
        try:
            value = thread.call(
                getattr(extension, hook), *arguments, self._contexts[name], seconds=seconds
            )
        except RaisedError as raised:
            raise ExtensionError(name, f"{hook} raised {describe(raised)}") from raised.__cause__
        except HungError:
            rest = _REST_FACTOR * seconds * 2 ** self._hangs[key]
            self._hangs[key] += 1
            self._resting_until[key] = time.monotonic() + rest
            problem = f"{hook} hung for {seconds:g} s and is skipped for the next {rest:g} s"
            raise ExtensionError(name, problem) from None
        self._hangs[key] = 0
        return value


def describe(raised: RaisedError) -> str:
    """Word an extension's exception in one safe line, with where it arose."""
    error = raised.__cause__ or raised
    text = traceback.format_exception_only(error)[-1].strip()[:300]
    frames = traceback.extract_tb(error.__traceback__)[1:]
    place = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return terminal_safe(redact_urls(text) + place)
