"""The `[alerts]` section."""

from urllib.parse import urlsplit

from pipeline.core.config.section import PositiveFloat, Section
from pipeline.core.taint import Secret


class AlertsConfig(Section):
    """Where alerts are sent, besides the `alerts` view and the alerts topic."""

    webhook_url: Secret | None = None
    webhook_token: Secret | None = None  # sent as `Authorization: Bearer`
    webhook_seconds: PositiveFloat = 10

    def __post_init__(self) -> None:
        if self.webhook_url and not _is_web_address(self.webhook_url.reveal()):
            raise ValueError("webhook_url must be an http:// or https:// URL without a login")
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
