"""The messages between the sandbox and its host: a JSON object, then raw bytes. Never a pickle."""

import json
import struct
from collections.abc import Mapping
from typing import Any, Literal

HEADER = struct.Struct("<II")
"""The lengths of a message's two parts."""
MAX_JSON_BYTES = 2**20
MAX_SHOWN, MAX_SHOWN_SIDE = 4, 2048
MAX_PRINTED = 1_000_000
MAX_TEXT = 20_000

Stop = Literal["timeout", "max_calls", "output", "memory", "disk", "crash", "interrupted", "rewind"]
"""Why code did not run to its own end."""


def pack(message: Mapping[str, Any], data: bytes = b"") -> bytes:
    """A message as it is sent."""
    text = json.dumps(message).encode()
    return HEADER.pack(len(text), len(data)) + text + data


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the start and the end, and how many lie between."""
    if len(text) <= limit:
        return text
    half = max(limit - 50, 0) // 2
    gap = f"\n[{len(text) - 2 * half:,} characters left out]\n"
    return f"{text[:half]}{gap}{text[len(text) - half :]}"[:limit]
