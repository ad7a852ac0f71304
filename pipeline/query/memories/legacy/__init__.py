"""What one store passes on to another."""
