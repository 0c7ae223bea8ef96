"""The run format: result, trace, call tree and transcript, with their writer and reader."""
