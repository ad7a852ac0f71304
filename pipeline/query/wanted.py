"""The filters by kind and by dollars, which `top` and `find` share."""

import math
from collections.abc import Iterable

from pipeline.core.errors import UsageError
from pipeline.evm.kinds import kind_named


def checked_kinds(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """Read kinds given one by one, or with commas between them.

    >>> checked_kinds(["swap, Control", "swap"])
    ('control', 'swap')
    """
    texts = [given] if isinstance(given, str) else given or ()
    return tuple(sorted({kind_named(name).value for text in texts for name in text.split(",")}))


def checked_usd(least: float | None) -> float | None:
    if least is not None and not 0 <= least < math.inf:
        raise UsageError(f"the least dollars must be a number from 0 up, not {least}")
    return None if least is None else float(least)
