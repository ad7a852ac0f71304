"""The JSON routes. Each is one call on `Grimoire`, made on a thread."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.core.errors import GolemError, NotFoundError, UnavailableError, UsageError
from pipeline.evm.kinds import DEFINITIONS
from pipeline.evm.names import Names
from pipeline.interfaces.grimoire import Grimoire
from pipeline.interfaces.web import console, requests

# A function of the Grimoire and the parameters; a coroutine is also given the threads between them.
Answer = Callable[..., Any]

_STATUS_OF = {UsageError: 400, NotFoundError: 404, UnavailableError: 503}

_log = logging.getLogger(__name__)


def _options(given: msgspec.Struct, *without: str) -> dict[str, Any]:
    return {k: v for k, v in msgspec.structs.asdict(given).items() if k not in without}


def _chains(grimoire: Grimoire, _: requests.Nothing) -> object:
    names = Names(grimoire.config)
    return [
        {
            **_options(names.chain(chain_id)),
            "transactions": head.transactions,
            "timestamp": head.timestamp,
        }
        for chain_id, head in sorted(grimoire.store.heads().items())
    ]


ROUTES: dict[tuple[str, str], tuple[type[msgspec.Struct], Answer]] = {
    ("GET", "/api/queue"): (requests.Queue, lambda g, p: g.top(**_options(p))),
    ("GET", "/api/queue/folded"): (requests.Folded, lambda g, p: g.folded(p.cursor, p.n)),
    ("GET", "/api/transactions/{hash}"): (
        requests.Transaction,
        lambda g, p: g.explain(p.hash, **_options(p, "hash")),
    ),
    ("GET", "/api/transactions/{hash}/similar"): (
        requests.Similar,
        lambda g, p: g.similar(p.hash, **_options(p, "hash")),
    ),
    ("GET", "/api/transactions/{hash}/mutes"): (
        requests.OfHash,
        lambda g, p: g.mutes_of(p.hash, chain_id=p.chain_id),
    ),
    ("GET", "/api/transactions/{hash}/report"): (
        requests.Report,
        lambda g, p: g.report(p.hash, **_options(p, "hash")),
    ),
    ("GET", "/api/trails/{start}"): (requests.Trail, lambda g, p: g.trail(**_options(p))),
    ("GET", "/api/addresses/{address}"): (
        requests.OfAddress,
        lambda g, p: g.address(**_options(p)),
    ),
    ("GET", "/api/names"): (requests.Nothing, lambda g, _: g.address_names()),
    ("POST", "/api/names"): (requests.NewName, lambda g, p: g.name_address(**_options(p))),
    ("DELETE", "/api/names/{address}"): (
        requests.OfAddress,
        lambda g, p: g.unname_address(**_options(p)),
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
    ("GET", "/api/traffic/notes"): (requests.OneChain, lambda g, p: g.traffic_notes(p.chain_id)),
    ("GET", "/api/drift"): (requests.OfChain, lambda g, p: g.drift(history=True, **_options(p))),
    ("GET", "/api/regimes"): (requests.OfChain, lambda g, p: g.regime(history=True, **_options(p))),
    ("GET", "/api/monitors"): (requests.Nothing, lambda g, _: g.monitors()),
    ("GET", "/api/monitors/fired"): (requests.Fired, lambda g, p: g.monitors_fired(**_options(p))),
    ("GET", "/api/chains"): (requests.Nothing, _chains),
    ("GET", "/api/kinds"): (requests.Nothing, lambda *_: DEFINITIONS),
    ("GET", "/api/status"): (requests.Nothing, lambda g, _: g.status()),
    ("GET", "/api/faults"): (requests.Nothing, lambda g, _: g.faults()),
    ("GET", "/api/problems"): (requests.Nothing, lambda g, _: g.verify()),
    ("GET", "/api/revision"): (requests.Nothing, lambda g, _: g.revision()),
    ("GET", "/api/schema"): (requests.Nothing, lambda g, _: g.store.schema()),
    ("POST", "/api/sql"): (requests.Sql, console.run),
}


def handler(
    grimoire: Grimoire, threads: Executor, shape: type[msgspec.Struct], answer: Answer
) -> Handler:
    def call(given: msgspec.Struct) -> object:
        try:
            return answer(grimoire, given)
        except NotFoundError as error:
            # The server's folders mean nothing to a visitor.
            text = str(error).replace(f"{grimoire.store.path} holds", "the store holds")
            raise NotFoundError(text) from error

    async def handle(request: web.Request) -> web.StreamResponse:
        given = await requests.parameters(request, shape)
        if inspect.iscoroutinefunction(answer):
            result = await answer(grimoire, threads, given)
        else:
            work = asyncio.get_running_loop().run_in_executor(threads, call, given)
            # A reader that has left needs no answer, but a label once sent is given.
            result = await (work if request.method == "GET" else asyncio.shield(work))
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
