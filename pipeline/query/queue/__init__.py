"""The ranked queue that an analyst reads."""
