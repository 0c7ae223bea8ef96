"""Convert untrusted values to plain JSON and safe text, and format validation errors."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rpent_nb.errors import short_repr

if TYPE_CHECKING:  # The sandbox imports this module, and has no pydantic.
    from pydantic import ValidationError

_MAX_DEPTH = 20
_MAX_PROBLEMS = 3


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates with "?". JSON allows them, but UTF-8 can't encode them."""
    return text.encode("utf-8", "replace").decode("utf-8")


def printable(text: str) -> str:
    """Return a text as one line with no control characters, safe for a terminal or a comment."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


def to_jsonable(value: Any, _depth: int = 0) -> Any:
    """Return a copy of a value in strict JSON types. Anything else, such as NaN, becomes text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if _depth > _MAX_DEPTH:
        return "..."
    if isinstance(value, Mapping):
        return {
            replace_surrogates(str(key)): to_jsonable(item, _depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [to_jsonable(item, _depth + 1) for item in value]
    return replace_surrogates(str(value))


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
