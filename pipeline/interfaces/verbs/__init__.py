"""The verbs of `pipeline.Grimoire`, one area a module."""
