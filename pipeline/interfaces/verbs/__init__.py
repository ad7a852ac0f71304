"""The verbs of `pipeline.Grimoire` as plain functions, one area a module."""
