"""HTTP to a node, at a pace that it accepts. No message from here holds any part of the URL."""

import asyncio
import ipaddress
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import aiohttp
from yarl import URL

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UsageError
from pipeline.core.retry import retry_after
from pipeline.core.taint import MASK, Secret, terminal_safe
from pipeline.sources.limits import MAX_RECORD_BYTES

_SHORTEST_KEY = 4
_GIVE_WAY_SECONDS = 0.005


@dataclass(frozen=True)
class Reply:
    """An HTTP status and body; or, with no status, why there was no reply."""

    status: int | None
    body: bytes = b""
    problem: str = ""
    retry_after: float | None = None


def checked_urls(secrets: Sequence[Secret | None]) -> list[URL]:
    """Each may hold several URLs, with commas or spaces between them."""
    texts = [
        text
        for secret in secrets
        if secret
        for text in re.split(r"[,\s]+(?=\w+://)", secret.reveal().strip())
    ]
    if not texts:
        raise UsageError("no node is given: set GOLEM_RPC_URL, or pass --rpc")
    names = [f"node {n}" for n in range(1, len(texts) + 1)] if texts[1:] else ["the node"]
    return list(map(_checked_url, texts, names))


def _checked_url(text: str, name: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise UsageError(f"{name}'s URL must start with http:// or https:// and name a host")


class Transport:
    def __init__(
        self,
        url: URL,
        config: RpcConfig,
        main: "Transport | None" = None,
        others: Sequence[URL] = (),
    ) -> None:
        self._url, self._config, self._main = url, config, main or self
        self._asides: list[Transport] = []
        self._queued = 0  # requests that wait for their turn
        self._sent: list[float] = []  # when each request in flight left
        self.last_seconds = 0.0  # that the latest request took
        self._session: aiohttp.ClientSession | None = None
        self._next_turn = self._paused_until = 0.0
        self.is_silent = False  # the latest request had no reply, or a gateway's error
        self._others = others
        texts = {text for each in (url, *others) for text in _private_parts(each)}
        self._secrets = sorted(texts, key=len, reverse=True)

    def aside(self) -> "Transport":
        """Make a transport that takes the turns which this one leaves, and pauses only itself."""
        self._asides.append(Transport(self._url, self._config, self, self._others))
        return self._asides[-1]

    def delay(self) -> float:
        """Give the age of the oldest request in flight, or what is left of a pause if more."""
        now = time.monotonic()
        return max(now - min(self._sent, default=now), self._paused_until - now)

    def paused_seconds(self) -> float:
        return self._paused_until - time.monotonic()

    def scrubbed(self, text: str) -> str:
        """Make a provider's words fit to show: some echo the key."""
        for secret in self._secrets:
            text = re.sub(re.escape(secret), MASK, text, flags=re.IGNORECASE)
        return terminal_safe(text[:200])

    def pause(self, seconds: float) -> None:
        """Hold back every request."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def post(self, body: bytes, calls: int) -> Reply:
        await self._wait_for_turn(calls)
        self._sent.append(sent := time.monotonic())
        try:
            reply = await self._post(body)
            self.is_silent = reply.status is None or reply.status >= 502
            return reply
        finally:
            self._sent.remove(sent)
            self.last_seconds = time.monotonic() - sent

    async def _post(self, body: bytes) -> Reply:
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=self._config.timeout_seconds),
            headers={"Content-Type": "application/json", "User-Agent": "golem"},
            trust_env=not _is_local(self._url),  # HTTPS_PROXY
        )
        try:
            async with self._session.post(self._url, data=body, allow_redirects=False) as response:
                received = bytearray()
                async for part in response.content.iter_any():
                    received += part
                    if len(received) > MAX_RECORD_BYTES:
                        return Reply(413)
                wait = retry_after(response.headers.get("Retry-After"))
                return Reply(response.status, bytes(received), retry_after=wait)
        except TimeoutError:
            return Reply(None, problem=f"no reply in {self._config.timeout_seconds:g} s")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return Reply(None, problem=_problem(error))

    async def _wait_for_turn(self, calls: int) -> None:
        main = self._main
        self._queued += 1
        try:
            while True:
                turn = max(main._next_turn, main._paused_until, self._paused_until)
                wait = turn - time.monotonic()
                if wait <= 0 and (main is self or not main._queued):
                    break
                await asyncio.sleep(wait if wait > 0 else _GIVE_WAY_SECONDS)
        finally:
            self._queued -= 1
        if self._config.rps:
            main._next_turn = time.monotonic() + calls / self._config.rps

    async def close(self) -> None:
        for aside in self._asides:
            await aside.close()
        if self._session:
            await self._session.close()


def _private_parts(url: URL) -> set[str]:
    """Providers put the key in the path, the query, the login or the host's first label."""
    parts = re.split(r"[/?&=:@#]", f"{url.raw_path_qs}/{url.raw_user}/{url.raw_password}")
    parts += [url.host or "", "" if _is_local(url) else (url.host or "").partition(".")[0]]
    texts = {str(url), *parts, *map(unquote, parts)} - {"None"}
    return {text for text in texts if len(text) >= _SHORTEST_KEY}


def _is_local(url: URL) -> bool:
    try:
        return ipaddress.ip_address(url.host or "").is_loopback
    except ValueError:
        return url.host == "localhost"


def _problem(error: Exception) -> str:
    """Name a failure in our own words, since the library's quote the URL."""
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed, or the certificate is not trusted"
    if isinstance(error, aiohttp.ClientConnectorError):
        number = error.os_error.errno or 0
        return os.strerror(number).lower() if number > 0 else "the host cannot be found"
    return f"the connection broke ({type(error).__name__})"
