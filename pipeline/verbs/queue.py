"""Verbs of `pipeline.Grimoire`."""

from pipeline.verbs.access import Access


class QueueVerbs(Access):
    pass
