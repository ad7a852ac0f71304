"""What learns from a chain: triage, prices, protocols, labels and memories."""
