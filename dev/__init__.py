"""Tools for working on Golem; not part of the distribution."""
