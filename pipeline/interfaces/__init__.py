"""Golem's faces: `Grimoire` and its verbs, the command line, the page, MCP and agent tools."""
