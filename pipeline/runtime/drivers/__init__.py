"""What feeds the engine when there is no broker."""
