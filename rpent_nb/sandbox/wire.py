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
    half = max(limit - 50, 0) // 2
    gap = f"\n[{len(text) - 2 * half:,} characters left out]\n"
    return f"{text[:half]}{gap}{text[len(text) - half :]}"[:limit]
