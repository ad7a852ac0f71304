"""Look-alike search: the index proposes, and rarity-weighted features decide."""
