"""The `[kafka]` section."""

from pipeline.core.config.section import Section


class KafkaConfig(Section):
    """The broker and the workers."""
