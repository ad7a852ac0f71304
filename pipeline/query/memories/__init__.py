"""Questions to the memories."""
