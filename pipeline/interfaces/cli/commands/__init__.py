"""Each module defines click commands, and imports nothing heavy at the top."""
