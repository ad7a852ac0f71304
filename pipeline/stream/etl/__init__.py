"""Reads the `blocks`, `transactions` and `logs` topics of `ethereumetl stream`."""
