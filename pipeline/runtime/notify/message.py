"""Puts an alert into a message for people. Chain text in it can do nothing but be read."""

import re
from dataclasses import dataclass

from pipeline.core.config import GolemConfig
from pipeline.core.taint import terminal_safe
from pipeline.evm.chains import Chain
from storage import Alert
from storage.types.values import Severity

# Chat services disagree on escapes, and link bare host names whatever is escaped. So each
# character that could act gives way to one that looks like it and cannot.
_INERT = str.maketrans(dict(zip("<>[]*`~|\\", "‹›()∗ˋ∼∣⧵", strict=True)) | {"@": "(at)"})
_DEFUSED = [
    (re.compile(pattern), inert)
    for pattern, inert in (
        (r"[＠﹫]", "(at)"),
        (r"(?<![^\W_])_|_(?![^\W_])", "ˍ"),  # emphasis; inside a word it is plain
        (r"#(?![0-9])", "♯"),  # a channel or a heading
        (r"&(?=[\w#]+;)", "& "),  # an entity
        (r":(?=[^\s0-9])", "∶"),  # a scheme or an emoji
        (r"(?<!\w)/(?=\S)", "∕"),  # a bot's command
        (r"(?<=\S)[.。．｡](?=[^\W\d_][^\s.,;)])", "[.]"),  # a host; no top domain has one letter
        (r"(?<=[0-9])\.(?=[0-9]+\.[0-9])", "[.]"),  # an IP address
    )
]
_LONGEST_NAME = 80
_LEAST_SUMMARY = 300


def defused(text: str) -> str:
    """Make text unable to mention, link or format, in any chat service.

    >>> defused("got 1.5 USDC.e and 9 <!here> @all of https://evil.example")
    'got 1.5 USDC.e and 9 ‹!here› (at)all of https∶∕∕evil[.]example'
    """
    text = text.translate(_INERT)
    for pattern, inert in _DEFUSED:
        text = pattern.sub(inert, text)
    return terminal_safe(text)


@dataclass(frozen=True, kw_only=True)
class Message:
    """Every part is fit to be sent as it is."""

    key: str  # shared by the messages on one matter
    severity: Severity
    title: str
    summary: str
    addresses: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    is_over: bool = False  # it takes back the earlier message with this key

    def body(self, limit: int) -> str:
        """Fit the parts into so many characters. Links and addresses are never cut in two."""
        room = limit - sum(len(link) + 1 for link in self.links)
        spare = room - min(len(self.summary), _LEAST_SUMMARY) - len("\nand 1000000 more")
        addresses = list(self.addresses[: max(spare, 0) // 43])
        if left_out := len(self.addresses) - len(addresses):
            addresses.append(f"and {left_out} more")
        summary = _cut(self.summary, room - sum(len(line) + 1 for line in addresses))
        return "\n".join([summary, *addresses, *self.links])


def message_of(alert: Alert, chain: Chain, config: GolemConfig) -> Message:
    source = alert.monitor or ("Triage" if alert.kind == "transaction" else alert.kind.capitalize())
    place = chain.name if alert.block_number is None else f"{chain.name} block {alert.block_number}"
    lead = "WITHDRAWN" if alert.withdrawn else alert.severity.upper()
    summary = defused(alert.summary or "; ".join(alert.reasons) or "No reason was stored.")
    if alert.withdrawn:
        summary = f"A reorg took this out of the chain: {summary}"
    elif alert.revision:
        summary = f"Mined again after a reorg: {summary}"
    page = _page_url(config)
    links = (
        [chain.link(alert.hash), f"{page}/tx/{alert.hash}?chain_id={chain.id}"]
        if (alert.hash)
        else [page]
    )
    return Message(
        key=alert.id,
        severity=alert.severity,
        title=f"{lead} · {_cut(defused(source), _LONGEST_NAME)} · {defused(place)}",
        summary=summary,
        addresses=tuple(map(defused, dict.fromkeys(alert.addresses))),
        links=tuple(filter(None, links)),
        is_over=alert.withdrawn,
    )


def own_message(key: str, lead: str, text: str, config: GolemConfig) -> Message:
    """Word what Golem has to say of itself. `lead` is a severity, "recovered" or "test"."""
    name = defused(config.golem.name or "")
    return Message(
        key=f"golem:{name}:{key}",
        severity="critical" if lead == "critical" else "warning" if lead == "warning" else "info",
        title=f"{lead.upper()} · Golem {name}".rstrip(),
        summary=defused(text),
        is_over=lead == "recovered",
    )


def _page_url(config: GolemConfig) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(config.web.host, config.web.host)
    served = f"http://{f'[{host}]' if ':' in host else host}:{config.web.port}"
    return (config.alerts.page_url or served).rstrip("/")


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: max(limit - 1, 0)]}…"
