"""The `golem` command."""
