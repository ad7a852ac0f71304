"""`golem follow`."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from pipeline.interfaces.cli.common import (
    EXIT_REJECTED,
    console,
    emit,
    json_option,
    kernels_compiling,
    open_grimoire,
    prints_to_stderr,
    say,
)

if TYPE_CHECKING:
    from pipeline.sources.node.results import Followed

_HEIGHT = click.IntRange(min=0)
_RATE = click.FloatRange(0, 10**6, min_open=True)
_LOG_SECONDS = 60
_SHOWN_GAPS = 5


@click.command()
@click.option(
    "--rpc",
    "url",
    metavar="URL",
    multiple=True,
    help="The node; repeat it for fallbacks. Default: $GOLEM_RPC_URL.",
)
@click.option("--from", "first", type=_HEIGHT, metavar="N", help="The first block to fetch.")
@click.option("--to", "last", type=_HEIGHT, metavar="N", help="Stop after this block.")
@click.option("--confirmations", type=_HEIGHT, metavar="N", help="Stay N blocks behind the head.")
@click.option("--rps", type=_RATE, metavar="N", help="Make at most N calls a second.")
@click.option("--kafka", "brokers", metavar="HOST:PORT", help="Send to Kafka, not to the store.")
@click.option("--traces/--no-traces", default=None, help="Fetch call traces too. Default: no.")
@click.option("--tokens/--no-tokens", default=None, help="Ask new tokens' symbols. Default: yes.")
@json_option
def follow(
    url: tuple[str, ...],
    first: int | None,
    last: int | None,
    confirmations: int | None,
    rps: float | None,
    brokers: str | None,
    traces: bool | None,
    tokens: bool | None,
    as_json: bool,
) -> None:
    """Backfill from a JSON-RPC node, then follow its head.

    It resumes where it stopped; Ctrl-C stops it cleanly. The URL is never printed or stored.
    Exit status 3 means that --to was reached with some blocks still set aside.

    \b
    GOLEM_RPC_URL=https://... golem follow --confirmations 2
    golem follow --rpc http://127.0.0.1:8545 --from 19000000 --to 19007200 --rps 20
    """
    flags = {"rpc.confirmations": confirmations, "rpc.rps": rps, "kafka.brokers": brokers}
    grimoire = open_grimoire({**flags, "rpc.traces": traces, "rpc.tokens": tokens})
    with kernels_compiling(), _stop_on_signal() as stop, _status_line() as show, prints_to_stderr():
        result = grimoire.follow(
            url or None,
            from_block=first,
            to_block=last,
            kafka=brokers is not None,
            stop=stop,
            on_progress=_announcing(show, traces=grimoire.config.rpc.traces),
        )
    emit([result], as_json, lambda _: click.echo(_summary(result)))
    gaps = [(a, b) for a, b in result.gaps if b >= (first or 0) and (last is None or a <= last)]
    if gaps:
        shown = ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in gaps[:_SHOWN_GAPS])
        more = ", and more" if gaps[_SHOWN_GAPS:] else ""
        say(f"Blocks set aside: {shown}{more}. The next run tries them again.")
        if not stop.is_set():
            sys.exit(EXIT_REJECTED)


def _announcing(
    show: Callable[["Followed"], None], *, traces: bool
) -> Callable[["Followed"], None]:
    """Say what the node can trace, as soon as that is known."""
    from pipeline.sources.node.results import NO_TRACER

    said: set[str | None] = {None}

    def on_progress(result: "Followed") -> None:
        if (method := result.trace_method) not in said:
            said.add(method)
            if method == NO_TRACER:
                say("The node serves no call traces, so ether moved inside calls is unseen.")
            else:
                hint = "" if traces else "; --traces fetches them"
                say(f"The node serves call traces by {method}{hint}.")
        show(result)

    return on_progress


def _summary(result: "Followed") -> str:
    told = f"blocks: {result.blocks:,}; transactions: {result.transactions:,}"
    told += f"; reorgs: {result.reorgs:,}" if result.reorgs else ""
    if result.untraced_blocks:
        told += f"; blocks that still lack traces: {result.untraced_blocks:,}"
    if result.last_block is None:
        return told
    return f"chain {result.chain_id} at block {result.last_block} of {result.head_block}; {told}"


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """Let the first Ctrl-C or SIGTERM finish the commit in hand; a second acts as usual."""
    stop = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        # From another thread: this one may have been interrupted holding the event's lock.
        threading.Thread(target=stop.set).start()

    for number in numbers:
        signal.signal(number, handle)
    try:
        yield stop
    finally:
        restore()


@contextmanager
def _status_line() -> Iterator[Callable[["Followed"], None]]:
    if sys.stderr.isatty():
        with console(stderr=True).status("asking the node") as status:
            yield lambda result: status.update(_summary(result))
        return
    due = 0.0

    def log(result: "Followed") -> None:
        nonlocal due
        if result.blocks and time.monotonic() >= due:
            say(_summary(result))
            due = time.monotonic() + _LOG_SECONDS

    yield log
