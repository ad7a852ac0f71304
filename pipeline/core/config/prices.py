"""The `[prices]` section."""

from typing import Annotated

import msgspec

from pipeline.core.config.names import ChainAddress
from pipeline.core.config.section import FilePath, Section


class PricesConfig(Section):
    """The user's own prices and dollar tokens, and how long a price holds."""

    files: tuple[FilePath, ...] = ()
    # Each with its decimals.
    dollar_tokens: dict[ChainAddress, Annotated[int, msgspec.Meta(ge=0, le=77)]] = msgspec.field(
        default_factory=dict
    )
    max_age_days: Annotated[float, msgspec.Meta(gt=0, le=36_500)] = 12.0
