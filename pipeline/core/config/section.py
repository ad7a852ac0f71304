"""The base of every section of `golem.toml`."""

import msgspec


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Settings with defaults; an unknown key is an error."""
