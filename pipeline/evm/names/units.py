"""Amounts and hex, written for people. Floats cannot hold 256 bits, so none are used."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from decimal import Decimal
from typing import TypeVar

T = TypeVar("T")

_SCALES = ((12, "T"), (9, "B"), (6, "M"))
_USUAL_DIGITS, _MORE_DIGITS = 4, (6, 8, 12, 16)
# Inside `told_apart`: each text shortened so far, and how it is spelled.
_SCREEN: ContextVar[dict[str, str] | None] = ContextVar("screen", default=None)


def exact_units(amount: int, decimals: int) -> str:
    """Write an amount of base units in whole units, with every digit.

    >>> exact_units(-1_234_500_000, 6), exact_units(1, 18), exact_units(70, 0)
    ('-1234.5', '0.000000000000000001', '70')
    """
    whole, part = divmod(abs(amount), 10**decimals)
    fraction = f".{part:0{decimals}d}".rstrip("0") if part else ""
    return f"{'-' if amount < 0 else ''}{whole}{fraction}"


def rounded_units(amount: int | float, decimals: int) -> str:
    """Write an amount of base units in whole units, to about three digits.

    >>> [rounded_units(n, 6) for n in (0, 420, 1_500_000, 31_337 * 10**6, 2_340_000 * 10**6)]
    ['0', '0.00042', '1.5', '31,337', '2.34M']
    >>> rounded_units(999_999_999, 0), rounded_units(2**256 - 1, 18)
    ('1B', '1.16e59')
    """
    units = Decimal(amount).scaleb(-decimals)
    if not units.is_finite():
        return str(amount)
    rounded = Decimal(f"{units:.2e}").normalize()
    magnitude = rounded.adjusted()
    if not -7 < magnitude < 15:
        return f"{rounded:e}".replace("e+", "e")
    for power, suffix in _SCALES:
        if magnitude >= power:
            return f"{rounded.scaleb(-power):f}{suffix}"
    return f"{units:,.0f}" if magnitude >= 3 else f"{rounded:f}"


def short_hex(text: str) -> str:
    """Shorten an address or a hash to its two ends. See `told_apart` for look-alikes.

    >>> short_hex("0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48")
    '0xa0b8…eb48'
    """
    screen, usual = _SCREEN.get(), _ends(text, _USUAL_DIGITS)
    return usual if screen is None else screen.setdefault(text, usual)


def told_apart(write: Callable[[], T]) -> T:
    """Write a screen or a message in which `short_hex` spells no two addresses alike.

    Which addresses it shows is known only once it is written, so `write` runs a second time if
    two collide, and must have no effects. Inside another `told_apart`, it is part of that screen.

    >>> payee, poisoner = "0x" + "b2" * 20, "0xb2b2" + "0" * 32 + "b2b2"
    >>> told_apart(lambda: f"{short_hex(poisoner)} imitates {short_hex(payee)}")
    '0xb2b200…00b2b2 imitates 0xb2b2b2…b2b2b2'
    """
    if _SCREEN.get() is not None:
        return write()
    screen: dict[str, str] = {}
    outer = _SCREEN.set(screen)
    try:
        written = write()
        if len(set(screen.values())) == len(screen):
            return written
        screen.update(_longer_spellings(screen))
        return write()
    finally:
        _SCREEN.reset(outer)


def unusual_spellings(addresses: Iterable[str | None]) -> dict[str, str]:
    """Count these as on the screen, and give each address on it that needs more digits."""
    for address in filter(None, addresses):
        short_hex(address)
    screen = _SCREEN.get() or {}
    return {text: short for text, short in screen.items() if short != _ends(text, _USUAL_DIGITS)}


def spellings() -> dict[str, str]:
    """Inside `told_apart`, give each text that has been shortened, with its short form."""
    return dict(_SCREEN.get() or {})


def spell_as(used: dict[str, str]) -> None:
    """Inside `told_apart`, keep to the spellings that a result's sentences already use."""
    screen = _SCREEN.get()
    if screen is not None:
        screen.update({text: short for text, short in used.items() if text not in screen})


def _longer_spellings(screen: dict[str, str]) -> dict[str, str]:
    alike: dict[str, list[str]] = defaultdict(list)
    for text in screen:
        alike[_ends(text, _USUAL_DIGITS)].append(text)
    longer: dict[str, str] = {}
    for group in alike.values():
        if len(group) > 1:
            tries = ([_ends(text, digits) for text in group] for digits in _MORE_DIGITS)
            spelled = next((each for each in tries if len(set(each)) == len(group)), group)
            longer.update(zip(group, spelled, strict=True))
    return longer


def _ends(text: str, digits: int) -> str:
    return f"{text[: 2 + digits]}…{text[-digits:]}" if len(text) > 4 + 2 * digits else text
