"""The values, tables and errors that every layer shares."""
