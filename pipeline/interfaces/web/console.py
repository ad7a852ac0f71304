"""The SQL console's queries, which end when nobody waits for them any more."""

import asyncio
from concurrent.futures import Executor
from threading import Event

import msgspec
from aiohttp import web

from pipeline.core.config.web import WebConfig
from pipeline.interfaces.grimoire import Grimoire
from pipeline.interfaces.sql_text import csv_text
from pipeline.interfaces.web import requests
from storage import Limits

RESULT_BYTES = 64 << 20


async def run(grimoire: Grimoire, threads: Executor, asked: requests.Sql) -> web.Response:
    cancel = Event()
    running = asyncio.get_running_loop().run_in_executor(threads, _answer, grimoire, asked, cancel)
    try:
        return await running
    except asyncio.CancelledError:
        cancel.set()
        raise


def _limits(config: WebConfig, asked: requests.Sql) -> Limits:
    return Limits(
        seconds=config.sql_seconds,
        memory_bytes=config.sql_memory_mb << 20,
        rows=config.csv_rows if asked.format == "csv" else config.sql_rows,
        result_bytes=RESULT_BYTES,
    )


def _answer(grimoire: Grimoire, asked: requests.Sql, cancel: Event) -> web.Response:
    limits = _limits(grimoire.config.web, asked)
    (result,) = grimoire.sql_pages(asked.query, limits=limits, cancel=cancel)
    headers = {"Golem-Truncated": str(result.truncated).lower()}
    if result.truncated:
        full = len(result.rows) == limits.rows
        headers["Golem-Cut-At"] = f"{limits.rows:,} rows" if full else f"{RESULT_BYTES >> 20} MiB"
    if asked.format == "json":
        body = msgspec.json.encode(result)
        return web.Response(body=body, content_type="application/json", headers=headers)
    headers["Content-Disposition"] = 'attachment; filename="golem.csv"'
    return web.Response(text=csv_text(result), content_type="text/csv", headers=headers)
