"""The `[names]` section."""

from pipeline.core.config.section import Section


class NamesConfig(Section):
    """The user's own names for contracts, tokens and events."""
