"""What a transaction means. It holds no state, and reads only its own tables."""
