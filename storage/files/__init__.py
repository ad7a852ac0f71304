"""Each kind of file that a store holds."""
