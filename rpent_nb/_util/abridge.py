"""Shorten a text for display. What is recorded, replayed or exported is never abridged."""

import re

# Encoded data, such as base64 or hex. No word, number, path or line of code is this long.
_BLOB = re.compile(r"[A-Za-z0-9+/=_-]{200,}")
_BLOB_START_CHARS = 16


def abridge(text: str, limit: int | None = None) -> str:
    """Return a text with each run of encoded data cut to its start. Every cut says how long it is.

    Args:
        text: Any text.
        limit: Also cut what is left to about this many characters.
    """
    text = _BLOB.sub(lambda blob: _cut(blob[0], _BLOB_START_CHARS), text)
    return text if limit is None or len(text) <= limit else _cut(text, limit)


def _cut(text: str, kept: int) -> str:
    return f"{text[:kept]}... ({len(text) - kept:,} more characters)"
