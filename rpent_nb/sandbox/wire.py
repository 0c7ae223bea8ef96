"""The wire format between the sandbox and its host: JSON, then raw bytes. Never a pickle."""

import json
import struct
from collections.abc import Mapping
from typing import Any, Literal

HEADER = struct.Struct("<II")
"""The byte lengths of a message's JSON part and of its raw part."""
MAX_JSON_BYTES = 2**24
"""Room for any call that is not oversized: an escaped character takes up to 12 bytes."""
MAX_SHOWN = 4
"""The most images that one cell or program may show."""
MAX_SHOWN_SIDE = 2048
"""The longest side of a shown image, in pixels."""
MAX_PRINTED = 1_000_000
"""Code that prints more characters than this is stopped."""
MAX_TEXT = 20_000
"""The most characters of a cell's result that a model reads."""
_NOTE_ROOM = 50  # Characters, for the note in a clipped text.

Stop = Literal["timeout", "max_calls", "output", "memory", "disk", "crash", "interrupted", "rewind"]
"""Why code was stopped before its end."""


def pack(message: Mapping[str, Any], data: bytes = b"") -> bytes:
    """Encode a message and its raw bytes for sending."""
    text = json.dumps(message).encode()
    return HEADER.pack(len(text), len(data)) + text + data


def clip(text: str, limit: int) -> str:
    """Shorten a text to `limit` characters, by replacing its middle with a count of what is cut."""
    if len(text) <= limit:
        return text
    half = kept_at_each_end(limit)
    return f"{text[:half]}{gap_note(len(text) - 2 * half)}{text[len(text) - half :]}"[:limit]


def kept_at_each_end(limit: int) -> int:
    """Return how many characters a clipped text keeps on either side of its note."""
    return max(limit - _NOTE_ROOM, 0) // 2


def gap_note(left_out: int) -> str:
    """Return the line that stands for some characters which are left out."""
    return f"\n[{left_out:,} characters left out]\n"
