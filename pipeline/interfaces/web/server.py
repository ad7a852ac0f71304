"""Serve the page and the API."""

import asyncio
import contextlib
import re
import signal
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.core.errors import UnavailableError
from pipeline.interfaces.grimoire import Grimoire
from pipeline.interfaces.web import api, guards

STATIC = Path(__file__).parent / "static"
PAGES = (
    *("/", "/traffic", "/sql", "/health", "/monitors"),
    *("/tx/{hash}", "/address/{address}", "/trail/{start}", "/report/{hash}"),
)

_BODY_BYTES = 256 << 10


def create_app(grimoire: Grimoire) -> web.Application:
    guards.require_token_if_exposed(grimoire.config.web)
    middlewares = [api.errors_as_json, guards.guard(grimoire.config.web), _any_page]
    app = web.Application(middlewares=middlewares, client_max_size=_BODY_BYTES)
    # Slow work must not hold up the views, and labels are applied in the order given.
    pools = readers, queries, writer, checker = [ThreadPoolExecutor(n) for n in (4, 4, 1, 1)]
    slow = {"/api/sql": queries, "/api/problems": checker}
    for (method, path), (shape, answer) in api.ROUTES.items():
        threads = slow.get(path, readers if method == "GET" else writer)
        app.router.add_route(method, path, api.handler(grimoire, threads, shape, answer))
    for path in PAGES:
        app.router.add_get(path, _page)
    app.router.add_static("/static", STATIC)

    async def run_threads(_: web.Application) -> AsyncIterator[None]:
        readers.submit(_load_kernels, grimoire)
        yield
        for threads in pools:
            threads.shutdown(wait=False, cancel_futures=True)

    app.cleanup_ctx.append(run_threads)
    app.on_response_prepare.append(_add_security_headers)
    return app


async def _page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html")


@web.middleware
async def _any_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer a mistyped address with the page, which drops a last slash or says what is wrong."""
    try:
        return await handler(request)
    except web.HTTPNotFound:
        if request.method != "GET" or request.path.startswith(("/api/", "/static/")):
            raise
        pages = (re.sub("{.*?}", "[^/]+", page) + "/*" for page in PAGES)
        known = re.fullmatch("|".join(pages), request.path)
        return web.FileResponse(STATIC / "index.html", status=200 if known else 404)


async def _add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guards.SECURITY_HEADERS)


def _load_kernels(grimoire: Grimoire) -> None:
    """Spare the first click the second or so that imports take."""
    for row in grimoire.top(1):
        grimoire.explain(row.hash, chain_id=row.chain_id)


@contextlib.asynccontextmanager
async def listening(grimoire: Grimoire) -> AsyncIterator[str]:
    """Serve for as long as the block runs; it is given the page's URL."""
    config = grimoire.config.web
    runner = web.AppRunner(
        create_app(grimoire), access_log=None, shutdown_timeout=2, handler_cancellation=True
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, config.host, config.port).start()
        except OSError as error:
            raise UnavailableError(
                f"cannot listen on {config.host} port {config.port}: {error.strerror}. "
                "Choose another with --host or --port."
            ) from error
        host = f"[{config.host}]" if ":" in config.host else config.host
        yield f"http://{host}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


def serve(grimoire: Grimoire, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM."""

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with listening(grimoire) as url:
            on_ready(url)
            await stop.wait()

    asyncio.run(run())
