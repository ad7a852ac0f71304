"""Reading a store, with no lock."""
