"""The `[alerts]` section."""

from urllib.parse import urlsplit

from pipeline.core.config.section import PositiveFloat, Section
from pipeline.core.taint import Secret


class AlertsConfig(Section):
    """The raw webhook, and what holds for all destinations."""

    webhook_url: Secret | None = None
    webhook_token: Secret | None = None  # sent as `Authorization: Bearer`
    webhook_seconds: PositiveFloat = 10
    page_url: str | None = None  # where readers of messages reach `golem serve`
    stall_seconds: PositiveFloat = 120  # with no new block
    behind_seconds: PositiveFloat = 300  # that a block has waited to be read
    gap_seconds: PositiveFloat = 600  # that a block has been missing
    heartbeat_url: Secret | None = None
    heartbeat_seconds: PositiveFloat = 60

    def __post_init__(self) -> None:
        for name in ("webhook_url", "heartbeat_url", "page_url"):
            url = getattr(self, name)
            if url and not _is_web_address(url if isinstance(url, str) else url.reveal()):
                raise ValueError(f"{name} must be an http:// or https:// URL without a login")
        if self.webhook_token and not _is_one_word(self.webhook_token.reveal()):
            raise ValueError("webhook_token must be printable ASCII without spaces")


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_place = bool(parts.hostname) and parts.port != 0 and parts.username is None
    except ValueError:
        return False
    return has_place and parts.scheme in ("http", "https") and _is_one_word(url)
