"""A thread on which foreign code runs, so that its caller can stop waiting for it."""

import asyncio
import contextlib
import ctypes
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_GRACE_SECONDS = 0.1


class HungError(Exception):
    """A call outlasted its time limit."""


class RaisedError(Exception):
    """A call raised its `__cause__`, which may be anything, even `SystemExit`."""


class _Interrupted(BaseException):
    pass


class _DaemonExecutor(ThreadPoolExecutor):
    """For `asyncio.to_thread`. Python waits for a pool's threads at exit, even a hung one."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **options))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future


class HookThread:
    """Runs plain and async functions on one daemon thread with one event loop."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    def call(self, function: Callable[..., Any], *arguments: Any, seconds: float) -> Any:
        loop, thread = self._start()
        future = asyncio.run_coroutine_threadsafe(_outcome(function, arguments), loop)
        try:
            value, error = future.result(seconds)
        except TimeoutError:
            future.cancel()
            self._free(loop, thread)
            raise HungError from None
        if error is not None:
            raise RaisedError from error
        return value

    def close(self) -> None:
        with self._lock:
            running, self._running = self._running, None
        if running:
            running[0].call_soon_threadsafe(running[0].stop)

    def _start(self) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
        with self._lock:
            if self._running is None or not self._running[1].is_alive():
                loop = asyncio.new_event_loop()
                loop.set_default_executor(_DaemonExecutor())
                thread = threading.Thread(target=_serve, args=[loop], name=self._name, daemon=True)
                thread.start()
                self._running = loop, thread
            return self._running

    def _free(self, loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
        """Cancelling frees a waiting coroutine. A blocked thread is left behind for a new one."""
        answered = threading.Event()
        with contextlib.suppress(RuntimeError):  # another caller has closed the loop
            loop.call_soon_threadsafe(answered.set)
            if answered.wait(_GRACE_SECONDS):
                return
            self.close()
            # An endless loop would otherwise fight ingest for the interpreter for ever.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Interrupted)
            )


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.suppress(_Interrupted), contextlib.closing(loop):
        loop.run_forever()


async def _outcome(
    function: Callable[..., Any], arguments: tuple[Any, ...]
) -> tuple[Any, BaseException | None]:
    try:
        value = function(*arguments)
        return (await value if inspect.isawaitable(value) else value), None
    except BaseException as error:
        return None, error
