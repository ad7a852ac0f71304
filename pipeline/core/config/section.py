"""The base of every section of `golem.toml`, and the ranges that many keys share."""

from typing import Annotated, dataclass_transform

import msgspec
from msgspec import Meta

Count = Annotated[int, Meta(ge=0)]
PositiveInt = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Port = Annotated[int, Meta(ge=1, le=65535)]
# In a file, a relative path counts from that file's folder. `~` is expanded everywhere.
FilePath = Annotated[str, Meta(min_length=1, extra={"path": True})]


# msgspec passes `frozen` on to subclasses, and type checkers have to be told.
@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Settings with defaults; an unknown key is an error.

    A rule over several keys goes in `__post_init__` and raises `ValueError`.
    """
