"""The live episode: its state log, tool dispatch and built-in tools."""
