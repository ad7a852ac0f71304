"""The users' own rules, matched against committed rows. docs/monitors.md describes them."""
