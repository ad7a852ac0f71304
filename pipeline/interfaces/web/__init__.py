"""The page and its JSON API, a face of `pipeline.Grimoire`."""
