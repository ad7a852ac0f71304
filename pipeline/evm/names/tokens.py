"""What tokens say of themselves, set against the lists. The one rule for impostors is here."""

import re
import unicodedata
from collections.abc import Container, Iterable, Mapping
from typing import Protocol

import msgspec

from pipeline.core.taint import terminal_safe
from storage.files.folds import Cases
from storage.types.values import Token as StoredToken

# No amount reaches 10**78, so with more decimals nobody could hold a whole unit.
MOST_DECIMALS = 77
_LONGEST_SYMBOL, _LONGEST_NAME = 24, 64

# Cyrillic, Greek, Armenian, Cherokee and Lisu letters, and signs, that pass for Latin ones.
_TWINS = {
    "a": "\u0410\u0430\u0391\u03b1\u13aa\ua4ee",
    "b": "\u0412\u0432\u042c\u044c\u0392\u13f4\ua4d0\u20bf",
    "c": "\u0421\u0441\u03f9\u03f2\u13df\ua4da",
    "d": "\u0500\u0501\u13a0\ua4d3\xd0",
    "e": "\u0415\u0435\u0395\u13ac\ua4f0",
    "f": "\u03dc\ua4dd",
    "g": "\u050c\u13c0\ua4d6",
    "h": "\u041d\u043d\u04ba\u04bb\u0397\u0570\u13bb\ua4e7",
    "j": "\u0408\u0458\u037f\u13ab\ua4d9",
    "k": "\u041a\u043a\u039a\u03ba\u13e6\ua4d7",
    "l": "Ii1|\u0406\u0456\u04c0\u04cf\u0399\u03b9\u053c\u13de\ua4e1\ua4f2",
    "m": "\u041c\u043c\u039c\u13b7\ua4df",
    "n": "\u039d\u0578\ua4e0",
    "o": "0\u041e\u043e\u039f\u03bf\u0555\u0585\ua4f3",
    "p": "\u0420\u0440\u03a1\u03c1\u13e2\ua4d1",
    "q": "\u051a\u051b",
    "r": "\u13a1\u13d2\ua4e3",
    "s": "\u0405\u0455\u054f\u13d5\u13da\ua4e2",
    "t": "\u0422\u0442\u03a4\u03c4\u13a2\ua4d4\u20ae",
    "u": "\u054d\u057d\u03c5\u144c\u222a\u22c3\ua4f4",
    "v": "\u0474\u0475\u03bd\u13d9\ua4e6",
    "w": "\u051c\u051d\u13b3\u13d4\ua4ea",
    "x": "\u0425\u0445\u03a7\u03c7\ua4eb",
    "y": "\u0423\u0443\u04ae\u04af\u03a5\u13a9\ua4ec",
    "z": "\u0396\u13c3\ua4dc",
}
_LATIN = {ord(twin): letter for letter, twins in _TWINS.items() for twin in twins}
_BLANK_LETTERS = "\u115f\u1160\u2800"
_VARIANT = re.compile(r".*LATIN (?:CAPITAL |SMALL )?LETTER (?:SMALL CAPITAL )?([A-Z])(?: WITH .*)?")


class TokenStore(Protocol):
    def tokens(
        self, chain_id: int, addresses: Iterable[str] | None = None
    ) -> Mapping[str, StoredToken]: ...

    def address_names(self) -> Mapping[tuple[int | None, str], str]: ...

    def cases(self) -> Cases: ...


class TokenRow(msgspec.Struct, frozen=True):
    """A token as it is shown. An impostor's symbol says so itself, so no reader can forget to."""

    chain_id: int
    address: str
    symbol: str | None
    decimals: int | None
    name: str | None = None
    impostor: bool = False


def skeleton(symbol: str) -> str:
    r"""Spell a symbol so that those which look alike are equal.

    >>> {skeleton(s) for s in ("USDT", "usdt", "U\u0405D\u0422", "US\u200bDT ", "\xdaSD\u20ae")}
    {'usdt'}
    """
    letters = unicodedata.normalize("NFKD", symbol.translate(_LATIN))
    seen = (c for c in letters if unicodedata.category(c)[0] not in "CMZ")
    plain = "".join(_plain(c) for c in seen if c not in _BLANK_LETTERS)
    return plain.translate(_LATIN).casefold()


def _plain(letter: str) -> str:
    variant = None if letter.isascii() else _VARIANT.fullmatch(unicodedata.name(letter, ""))
    return variant[1] if variant else letter


def unlisted_row(chain_id: int, told: StoredToken, taken: Container[str]) -> TokenRow:
    """Show a token that no list has. `taken` holds the skeletons of its chain's known symbols."""
    symbol = _shown(told.symbol, _LONGEST_SYMBOL)
    is_impostor = symbol is not None and skeleton(told.symbol or "") in taken
    return TokenRow(
        chain_id,
        told.address,
        f"{symbol} (impostor)" if is_impostor else symbol,
        told.decimals if (told.decimals or 0) <= MOST_DECIMALS else None,
        _shown(told.name, _LONGEST_NAME),
        is_impostor,
    )


def _shown(text: str | None, longest: int) -> str | None:
    text = (text or "").strip()
    return terminal_safe(text if len(text) <= longest else f"{text[: longest - 1]}…") or None
