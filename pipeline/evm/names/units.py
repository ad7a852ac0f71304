"""Amounts and hex, written for people. Floats cannot hold 256 bits, so none are used."""

from decimal import Decimal

_SCALES = ((12, "T"), (9, "B"), (6, "M"))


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
    """Shorten an address or a hash to its two ends.

    >>> short_hex("0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48")
    '0xa0b8…eb48'
    """
    return f"{text[:6]}…{text[-4:]}" if len(text) > 12 else text
