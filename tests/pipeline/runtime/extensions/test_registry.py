import asyncio
import dataclasses
import subprocess
import sys
import threading

import pytest

from pipeline.core import Analyser, Block, Extension, Modify, ToolCall
from pipeline.core.config.agent import ExtensionsConfig
from pipeline.core.errors import ConfigError
from pipeline.runtime.extensions.registry import ExtensionRegistry

CALL = ToolCall("queue", {"n": 1})


def extension(name, **members):
    return type("Made", (Extension,), {"name": name, **members})()


@pytest.fixture
def failures():
    return []


@pytest.fixture
def registry(failures):
    made = []

    def make(*extensions, seconds=60):
        limits = ExtensionsConfig(hook_timeout_seconds=seconds)
        report = lambda error, hook: failures.append(str(error))  # noqa: E731
        made.append(ExtensionRegistry(extensions, limits=limits, context_for=id, report=report))
        return made[-1]

    yield make
    for one in made:
        one.close()


JUDGE = {"analysers": [Analyser(name="x")], "analyse": print}


@pytest.mark.parametrize(
    ("extensions", "message"),
    [
        ([extension("a"), extension("a")], "two extensions are named a"),
        ([extension("a", depends_on=["b"])], "a depends on b, which is not loaded"),
        ([extension("a", depends_on=["b"]), extension("b", layer=1)], "higher layer 1"),
        ([extension("a", depends_on=["b"]), extension("b", depends_on=["a"])], "a -> b -> a"),
        ([extension("a", depends_on=["a"])], "cycle: a -> a"),
        ([extension("")], "Made needs a `name`"),
        ([extension("a", layer=-1)], "`layer` must be"),
        ([extension("a", depends_on="b")], "`depends_on` must be a tuple"),
        ([extension("a", on_alert=print)], "on_alert is not one of the hooks"),
        ([extension("a", analysers=[Analyser(name="x")])], "has no `analyse`"),
        ([extension("a", **JUDGE), extension("b", **JUDGE)], "two analysers are named x"),
    ],
)
def test_a_set_that_cannot_run_is_refused(registry, extensions, message):
    with pytest.raises(ConfigError, match=message):
        registry(*extensions)


def test_order_is_by_layer_then_dependency_then_as_given(registry):
    order = []

    async def on_end(self, ctx):
        order.append(self.name)

    shapes = {"top": (1, []), "b": (0, ["a"]), "c": (0, []), "a": (0, [])}
    members = [extension(n, layer=x, depends_on=d, on_end=on_end) for n, (x, d) in shapes.items()]
    registry(*members).notify("on_end")
    assert order == ["c", "a", "b", "top"]


def test_each_modification_builds_on_the_last_and_a_block_ends_the_chain(registry, failures):
    def double(self, call, ctx):
        return Modify(dataclasses.replace(call, arguments={"n": 2 * call.arguments["n"]}))

    doublers = [extension(name, on_tool_call=double) for name in "ab"]
    assert registry(*doublers).gate("on_tool_call", CALL).arguments == {"n": 4}
    blocker = extension("c", on_tool_call=lambda *_: Block("no"))
    unreached = extension("d", on_tool_call=lambda *_: 1 / 0)
    blocked = registry(*doublers, blocker, unreached).gate("on_tool_call", CALL)
    assert (blocked, failures) == (Block("extension c: no"), [])


@pytest.mark.parametrize(
    ("hook", "problem"),
    [
        (lambda *_: 1 / 0, "raised ZeroDivisionError: division by zero (test_registry.py:"),
        (lambda *_: sys.exit(3), "raised SystemExit: 3"),
        (lambda *_: False, "returned a bool"),
        (lambda *_: Modify({"n": 2}), "must modify with a ToolCall"),
    ],
)
def test_a_failing_gate_is_reported_and_blocks_only_if_strict(registry, failures, hook, problem):
    broken = registry(extension("a", on_tool_call=hook))
    assert broken.gate("on_tool_call", CALL) == CALL
    assert problem in broken.gate("on_tool_call", CALL, strict=True).reason
    assert [problem in failure for failure in failures] == [True, True]


@pytest.mark.parametrize("style", ["spinning", "awaiting"])
def test_a_hung_hook_is_stopped_and_then_skipped(registry, failures, style):
    stopped = threading.Event()

    async def on_end(self, ctx):
        try:
            while True:
                if style == "awaiting":
                    await asyncio.sleep(3600)
        finally:
            stopped.set()

    hanging = registry(extension("a", on_end=on_end, on_system_prompt=lambda *_: "new"), seconds=2)
    hanging.notify("on_end")
    hanging.notify("on_end")
    assert stopped.wait(60)
    assert failures == [
        "extension a: on_end hung for 2 s and is skipped for the next 20 s",
        "extension a: on_end was skipped because it hung earlier",
    ]
    assert hanging.transform("on_system_prompt", "old") == "new"


HUNG_IN_A_THREAD = """
import asyncio, contextlib, time
from pipeline.runtime.extensions.hook_thread import HookThread, HungError
with contextlib.suppress(HungError):
    HookThread("test").call(asyncio.to_thread, time.sleep, 3600, seconds=0.5)
"""


def test_a_hook_hung_in_a_helper_thread_does_not_keep_the_process_alive():
    assert subprocess.run([sys.executable, "-c", HUNG_IN_A_THREAD], timeout=60).returncode == 0
