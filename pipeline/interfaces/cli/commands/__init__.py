"""Each module lists its click commands in `COMMANDS` and imports nothing heavy at the top."""
