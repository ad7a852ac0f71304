"""Benchmarks, one topic a module. Each speed is a ratio to a peer measured in the same run."""
