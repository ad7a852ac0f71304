"""Dollar prices, learned from the chain's own swaps."""
