"""What reads the store."""
