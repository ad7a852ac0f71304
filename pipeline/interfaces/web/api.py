"""The JSON routes. Each is one call on `Grimoire`, made on a thread."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.core.errors import GolemError, NotFoundError, UnavailableError, UsageError
from pipeline.evm.names import Names
from pipeline.interfaces.grimoire import Grimoire
from pipeline.interfaces.sql_text import csv_text
from pipeline.interfaces.web import requests
from storage import Limits

Answer = Callable[[Grimoire, Any], object]

_RESULT_BYTES = 64 << 20
_STATUS_OF = {UsageError: 400, NotFoundError: 404, UnavailableError: 503}

_log = logging.getLogger(__name__)


def _options(given: msgspec.Struct, *without: str) -> dict[str, Any]:
    return {k: v for k, v in msgspec.structs.asdict(given).items() if k not in without}


def _chains(grimoire: Grimoire, _: requests.Nothing) -> object:
    names = Names(grimoire.config)
    return [
        {**_options(names.chain(chain_id)), "transactions": head.transactions}
        for chain_id, head in sorted(grimoire.store.heads().items())
    ]


def _sql(grimoire: Grimoire, asked: requests.Sql) -> object:
    config = grimoire.config.web
    limits = Limits(
        seconds=config.sql_seconds,
        memory_bytes=config.sql_memory_mb << 20,
        rows=config.csv_rows if asked.format == "csv" else config.sql_rows,
        result_bytes=_RESULT_BYTES,
    )
    (result,) = grimoire.sql_pages(asked.query, limits=limits)
    if asked.format == "json":
        return result
    headers = {
        "Content-Disposition": 'attachment; filename="golem.csv"',
        "Golem-Truncated": str(result.truncated).lower(),
    }
    return web.Response(text=csv_text(result), content_type="text/csv", headers=headers)


ROUTES: dict[tuple[str, str], tuple[type[msgspec.Struct], Answer]] = {
    ("GET", "/api/queue"): (requests.Queue, lambda g, p: g.top(**_options(p))),
    ("GET", "/api/transactions/{hash}"): (
        requests.Transaction,
        lambda g, p: g.explain(p.hash, **_options(p, "hash")),
    ),
    ("GET", "/api/transactions/{hash}/similar"): (
        requests.Similar,
        lambda g, p: g.similar(p.hash, **_options(p, "hash")),
    ),
    ("GET", "/api/labels"): (requests.OfChain, lambda g, p: g.labels(**_options(p))),
    ("POST", "/api/labels"): (
        requests.NewLabel,
        lambda g, p: g.label(p.hash, p.label, **_options(p, "hash", "label")),
    ),
    ("DELETE", "/api/labels/{hash}"): (
        requests.OldLabel,
        lambda g, p: g.unlabel(p.hash, p.label, chain_id=p.chain_id),
    ),
    ("GET", "/api/traffic"): (requests.Recent, lambda g, p: g.traffic(**_options(p))),
    ("GET", "/api/drift"): (requests.OfChain, lambda g, p: g.drift(history=True, **_options(p))),
    ("GET", "/api/regimes"): (requests.OfChain, lambda g, p: g.regime(history=True, **_options(p))),
    ("GET", "/api/chains"): (requests.Nothing, _chains),
    ("GET", "/api/status"): (requests.Nothing, lambda g, _: g.status()),
    ("GET", "/api/schema"): (requests.Nothing, lambda g, _: g.store.schema()),
    ("POST", "/api/sql"): (requests.Sql, _sql),
}


def handler(
    grimoire: Grimoire, threads: Executor, shape: type[msgspec.Struct], answer: Answer
) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        given = await requests.parameters(request, shape)
        result = await asyncio.get_running_loop().run_in_executor(threads, answer, grimoire, given)
        return result if isinstance(result, web.Response) else _json(result)

    return handle


def _json(result: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(result)
    return web.Response(body=body, status=status, content_type="application/json")


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        response = _json({"error": error.text}, error.status)
        kept = {"Allow", "WWW-Authenticate"} & set(error.headers)
        response.headers.update({name: error.headers[name] for name in kept})
        return response
    except GolemError as error:
        status = next((code for kind, code in _STATUS_OF.items() if isinstance(error, kind)), 500)
        return _json({"error": str(error).encode(errors="replace").decode()}, status)
    except Exception as error:
        _log.error("%s %s failed: %r", request.method, request.path, error)
        return _json({"error": f"unexpected {type(error).__name__}; see the server's log"}, 500)
