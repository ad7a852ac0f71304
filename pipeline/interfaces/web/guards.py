"""Who may ask: Host, Origin and token checks, and the headers that keep text inert."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from pipeline.core.config.web import WebConfig
from pipeline.core.errors import ConfigError

_SHORTEST_TOKEN = 16
# The hash of the import map in index.html, which a browser takes only inline.
_IMPORT_MAP = "'sha256-wcIT7BAqA6kHU6Vpbor7Vn6A1D51Mi695cCmBnqg6D4='"
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self' {_IMPORT_MAP}; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


def require_token_if_exposed(config: WebConfig) -> None:
    # An allowed host means a proxy in front, which exposes a loopback port just the same.
    exposed = config.allowed_hosts if is_loopback(config.host) else [config.host]
    if exposed and not config.token:
        raise ConfigError(
            f"{exposed[0] or 'every address'} can be reached from other machines, so it needs a "
            "token; set GOLEM_WEB_TOKEN to a long random text"
        )
    if config.token and len(config.token.reveal()) < _SHORTEST_TOKEN:
        raise ConfigError(f"web.token needs at least {_SHORTEST_TOKEN} characters")


def guard(config: WebConfig) -> Middleware:
    names = {_allowed_name(host) for host in config.allowed_hosts} | {config.host.lower()}
    expected = f"Bearer {config.token.reveal()}".encode() if config.token else None

    def is_ours(host: str) -> bool:
        # Rebinding needs a name that its owner can point here; a bare address has no owner.
        return is_loopback(host) or host in names or bool(config.token and _address(host))

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if not is_ours(_hostname(host)):
            raise web.HTTPForbidden(text="this Host is not served; add it to web.allowed_hosts")
        if request.path.startswith("/api/"):
            origin = request.headers.get("Origin", f"http://{host}").lower()
            site = request.headers.get("Sec-Fetch-Site", "none")
            if origin.partition("://")[2] != host or site not in ("none", "same-origin"):
                raise web.HTTPForbidden(text="requests from another Origin are refused")
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if expected and not hmac.compare_digest(given, expected):
                raise web.HTTPUnauthorized(
                    text="send the token as Authorization: Bearer",
                    headers={"WWW-Authenticate": "Bearer"},
                )
        return await handler(request)

    return check


def _allowed_name(entry: str) -> str:
    """Only the name counts: a proxy may be reached on any port."""
    name = entry.lower() if _address(entry) else _hostname(entry.rpartition("://")[2])
    if not name:
        raise ConfigError(f"web.allowed_hosts has {entry!r}, which names no host")
    return name


def _hostname(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
