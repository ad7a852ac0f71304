"""The follower of a JSON-RPC node."""
