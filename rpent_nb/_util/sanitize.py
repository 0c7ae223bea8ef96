"""Convert untrusted values to plain JSON of a bounded size and to safe text."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import operator
import re
import reprlib
from collections import UserString
from collections.abc import Iterable, Mapping, Sequence, ValuesView
from enum import Enum
from typing import TYPE_CHECKING, Any, SupportsFloat, SupportsIndex

import numpy as np

from rpent_nb.errors import short_repr

if TYPE_CHECKING:  # The sandbox imports this module, and has no pydantic.
    from pydantic import ValidationError

MAX_CHARS = 1_000_000
"""The most characters that a call's arguments may take, as JSON."""
MAX_DEPTH = 20
"""How deeply the lists and objects in a call's arguments may be nested."""
MAX_REPLY_DEPTH = 2 * MAX_DEPTH
"""The same for a model's whole reply, which has the arguments several levels down."""
KEPT_CHARS = 500
"""How much of an oversized text is kept."""
OVERSIZED_MESSAGE = (
    f"The call was refused for its size. A call's arguments may take {MAX_CHARS:,} characters as "
    f"JSON, and be nested {MAX_DEPTH} deep. Send less."
)

# Encoded data, such as base64 or hex. No word, number, path or line of code is this long.
_BLOB = re.compile(r"[A-Za-z0-9+/=_-]{200,}")
_BLOB_START_CHARS = 16
_CUT_NOTE = "left out: over the size limit]"
# The longest text, and the most items of a list or object, that each pass of clipping leaves.
_CLIP_PASSES = (
    (MAX_CHARS, 1000),
    (100_000, 1000),
    (1000, 1000),
    (1000, 100),
    (1000, 10),
    (1000, 1),
)
_JSON_TYPES = frozenset({type(None), bool, int, float, str, list, dict})
_MAX_PROBLEMS = 3


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates with "?". JSON allows them, but UTF-8 can't encode them."""
    return text.encode("utf-8", "replace").decode("utf-8")


def printable(text: str) -> str:
    """Return a text as one line with no control characters, safe for a terminal or a comment."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


def abridge(text: str, limit: int | None = None) -> str:
    """Return a text with each run of encoded data cut to its start. Every cut says how long it is.

    It is only for display. What is recorded, replayed or exported stays whole.

    Args:
        text: Any text.
        limit: Also cut what is left to about this many characters.
    """
    text = _BLOB.sub(lambda blob: _abridged(blob[0], _BLOB_START_CHARS), text)
    return text if limit is None or len(text) <= limit else _abridged(text, limit)


def _abridged(text: str, kept: int) -> str:
    return f"{text[:kept]}... ({len(text) - kept:,} more characters)"


def _unwrap(value: Any) -> Any:
    """Return an array-like as a sequence, a number-like as a number, and anything else as it is."""
    kind = type(value)
    if kind in _JSON_TYPES or isinstance(value, Mapping | Enum | UserString):
        return value
    # An object that only looks like an array or a number is left as it is.
    with contextlib.suppress(TypeError, ValueError, LookupError):
        # First, because it also works for a tensor that is on a GPU or has a gradient.
        if hasattr(kind, "tolist"):
            value = value.tolist()
        elif hasattr(kind, "__array__"):
            value = np.asarray(value).tolist()
        if isinstance(value, int | str | bytes | bytearray | Sequence):
            return value
        if isinstance(value, ValuesView) or {"__len__", "__getitem__"} <= set(dir(type(value))):
            return list(value)
        if isinstance(value, SupportsIndex):
            return operator.index(value)
        if isinstance(value, SupportsFloat):
            return float(value)
    return value


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(
        value, str | bytes | bytearray | UserString
    )


def to_jsonable(value: Any, max_depth: int = MAX_DEPTH) -> Any:
    """Return a copy of a value in strict JSON types.

    Any array-like, such as a pandas Series, a tensor or a range, becomes a list, and a scalar or an
    array with no axes becomes a number. Anything else, such as NaN, becomes text.

    Args:
        value: Any value.
        max_depth: What is nested deeper than this becomes "...".
    """
    value = _unwrap(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if max_depth < 0:
        return "..."
    if isinstance(value, Mapping):
        return {
            replace_surrogates(str(key)): to_jsonable(item, max_depth - 1)
            for key, item in value.items()
        }
    if _is_list(value):
        return [to_jsonable(item, max_depth - 1) for item in value]
    return replace_surrogates(str(value))


def is_oversized(value: Any, max_chars: int = MAX_CHARS, max_depth: int = MAX_DEPTH) -> bool:
    """Return whether a value is too long or too deeply nested, without reading past the limit.

    Args:
        value: Anything that `to_jsonable` takes.
        max_chars: The most characters that it may have as JSON, not counting spaces and escapes.
        max_depth: The deepest that it may be nested.
    """
    room = max_chars
    pending = [(value, 0)]
    while pending and room >= 0:
        item, depth = pending.pop()
        shape = item.shape if hasattr(type(item), "shape") else None
        if depth > max_depth or (isinstance(shape, tuple) and math.prod(shape) > room):
            return True
        item = _unwrap(item)
        if isinstance(item, Mapping):
            room -= 2 * len(item) + 1
            inner: Iterable[Any] = itertools.chain(item.keys(), item.values())
        elif _is_list(item):
            room -= len(item) + 1
            inner = item
        else:
            room -= len(item) + 2 if isinstance(item, str) else len(str(item))
            continue
        if room >= 0:
            pending += [(part, depth + 1) for part in inner]
    return room < 0


def cut_short(value: Any) -> str:
    """Return the start of a value as text, ending in a note that `was_cut` recognises."""
    if not isinstance(value, str):
        return f"{replace_surrogates(reprlib.repr(value)[:KEPT_CHARS])} [the rest is {_CUT_NOTE}"
    left_out = max(len(value) - KEPT_CHARS, 0)
    return f"{replace_surrogates(value[:KEPT_CHARS])} [{left_out:,} characters are {_CUT_NOTE}"


def was_cut(value: Any) -> bool:
    """Return whether a value came from `cut_short`."""
    return isinstance(value, str) and value.endswith(_CUT_NOTE)


def clip_oversized(value: Any) -> Any:
    """Return a JSON value with what is oversized cut, or the same object if nothing is.

    The result has at most `MAX_CHARS` characters. It keeps the value's structure as far as it can:
    the longest texts are cut short first, and then the longest lists and objects lose their later
    items. What is nested deeper than `MAX_REPLY_DEPTH` becomes text.
    """
    clipped = value
    for max_text, max_items in _CLIP_PASSES:
        if not is_oversized(clipped, MAX_CHARS, MAX_REPLY_DEPTH):
            break
        clipped = _clip(clipped, max_text, max_items, MAX_REPLY_DEPTH)
    return clipped


def _clip(value: Any, max_text: int, max_items: int, max_depth: int) -> Any:
    if isinstance(value, str):
        return cut_short(value) if len(value) > max_text else value
    if not isinstance(value, dict | list):
        return value
    if max_depth == 0:
        return cut_short(value)

    def clip(item: Any) -> Any:
        return _clip(item, max_text, max_items, max_depth - 1)

    if isinstance(value, list):
        return [clip(item) for item in value[:max_items]]
    return {clip(key): clip(item) for key, item in itertools.islice(value.items(), max_items)}


def parse_arguments(text: str) -> dict[str, Any] | None:
    """Parse a call's arguments as a model sent them. Return None unless they are a JSON object.

    Empty text and `null` mean no arguments. An object that was encoded twice is accepted.
    """
    try:
        arguments = json.loads(text.strip() or "null")
        if isinstance(arguments, str):
            arguments = json.loads(arguments.strip() or "null")
    except (ValueError, RecursionError):
        return None
    if arguments is None:
        return {}
    return arguments if isinstance(arguments, dict) else None


def format_validation_error(error: ValidationError, hidden: tuple[str, ...] = ()) -> str:
    """Return a pydantic error as one line that names the first few bad fields and their values.

    Args:
        error: The error.
        hidden: Fields whose values must not be quoted, such as API keys.
    """
    problems = []
    for problem in error.errors(include_url=False)[:_MAX_PROBLEMS]:
        path = problem["loc"]
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]
        message = problem["msg"].removeprefix("Value error, ").replace(" after validation", "")
        message = message[0].lower() + message[1:]
        if problem["type"] == "missing":
            problems.append(f"{name} is required")
        elif not path:
            problems.append(message)
        else:
            value = "" if path[0] in hidden else f"={short_repr(problem['input'])}"
            problems.append(f"{name}{value}: {message}")
    return " ".join("; ".join(problems).split()) + "."
