"""Where a text came from, and how to show it without letting it act.

Two rules. Joining texts keeps the less trusted label, and a secret is given only by `reveal`.
"""

import re
from collections.abc import Iterable
from enum import StrEnum

MASK = "***"

# Controls, bidirectional overrides, invisible characters, tag characters and lone surrogates.
_HIDDEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)
_NUMBER = r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?"
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_URL = r"(?i)\b([a-z][a-z0-9+.-]{0,20}://)([^/?#\s]*@)?([^/?#\s]*)(\S*)"


def terminal_safe(text: str, *, keep_newlines: bool = False) -> str:
    r"""Spell out the characters that would move the cursor, reorder a line or hide.

    Brackets are left alone: give the result to rich as `Text`, never as markup.

    >>> print(terminal_safe("USDC\x1b[2J\u202e"))
    USDC\x1b[2J\u202e
    """
    if keep_newlines:
        return "\n".join(map(terminal_safe, text.split("\n")))
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def csv_safe(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run. Numbers stay numbers.

    >>> csv_safe("=1+1"), csv_safe("-12.5"), csv_safe("swap")
    ("'=1+1", '-12.5', 'swap')
    """
    runs = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if runs and not re.fullmatch(_NUMBER, text) else text


def redact_urls(text: str) -> str:
    """Keep only the scheme and host of each URL: providers put keys in all the other parts.

    >>> redact_urls("cannot reach https://me:pw@node.example:8545/v2/key?x=1 now")
    'cannot reach https://***@node.example:8545/*** now'
    """

    def redact(url: re.Match[str]) -> str:
        scheme, login, host, rest = url.groups()
        return f"{scheme}{f'{MASK}@' if login else ''}{host}{f'/{MASK}' if rest[1:] else rest}"

    return re.sub(_URL, redact, text)


class TaintLabel(StrEnum):
    """Sources of text, from the most to the least fit to be shown and believed."""

    CLEAN = "clean"
    USER_INPUT = "user_input"
    LLM_OUTPUT = "llm_output"
    CHAIN_DATA = "chain_data"
    TAINTED = "tainted"  # of unknown origin
    WALLET_SECRET = "wallet_secret"


class TaintedString:
    """A text with its label. It is not a `str`, so it cannot lose the label by accident.

    >>> note = "moved " + TaintedString("USDC", TaintLabel.CHAIN_DATA)
    >>> str(note), note.label.value
    ('moved USDC', 'chain_data')
    >>> f"{note + Secret('hunter2')}"
    '***'
    """

    __slots__ = ("_label", "_value")

    def __init__(self, value: str, label: TaintLabel = TaintLabel.TAINTED) -> None:
        if not isinstance(value, str):
            raise TypeError(f"expected text, got {type(value).__name__}")
        self._value = value
        self._label = TaintLabel(label)

    @staticmethod
    def join(parts: Iterable["TaintedString | str"], separator: str = "") -> "TaintedString":
        """Join texts under the least trusted of their labels; a plain `str` counts as clean."""
        texts = [TaintedString(p, TaintLabel.CLEAN) if isinstance(p, str) else p for p in parts]
        labels = (text.label for text in texts)
        label = max(labels, key=list(TaintLabel).index, default=TaintLabel.CLEAN)
        return TaintedString(separator.join(text.reveal() for text in texts), label)

    @property
    def label(self) -> TaintLabel:
        return self._label

    @property
    def is_tainted(self) -> bool:
        return self._label is not TaintLabel.CLEAN

    def reveal(self) -> str:
        """Give the exact text, a secret's too."""
        return self._value

    def to_json(self) -> dict[str, str]:
        return {"text": str(self), "taint": self._label.value}

    def __str__(self) -> str:
        return MASK if self._label is TaintLabel.WALLET_SECRET else terminal_safe(self._value)

    def __repr__(self) -> str:
        return f"<{self._label.value} {str(self)!r}>"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __add__(self, other: "TaintedString | str") -> "TaintedString":
        return TaintedString.join([self, other])

    def __radd__(self, other: str) -> "TaintedString":
        return TaintedString.join([other, self])

    def __bool__(self) -> bool:
        return bool(self._value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TaintedString):
            return NotImplemented
        return (self._value, self._label) == (other._value, other._label)

    def __hash__(self) -> int:
        return hash((self._value, self._label))


class Secret(TaintedString):
    """A password, key or private URL. It may be the type of a setting.

    >>> print(Secret("hunter2"), [Secret("hunter2")])
    *** [<wallet_secret '***'>]
    """

    __slots__ = ()

    def __init__(self, value: str) -> None:
        super().__init__(value, TaintLabel.WALLET_SECRET)
