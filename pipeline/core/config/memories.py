"""The `[memories]` section."""

from pipeline.core.config.section import Section


class MemoriesConfig(Section):
    """The memories that the stream feeds."""
