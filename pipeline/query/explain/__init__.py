"""The account of one transaction."""
