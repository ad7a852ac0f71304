"""Configuration, errors, shared state, events, extensions and taint."""
