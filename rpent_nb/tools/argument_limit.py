"""Refuse a call whose arguments are oversized, and cut them down for the record.

Arguments that were cut are refused too. So a replay, an edit of a held call, or a model that copies
its earlier call never runs a tool on half of a value.
"""

import itertools
import json
from collections.abc import Mapping
from typing import Any

from rpent_nb._util.sanitize import (
    KEPT_CHARS,
    MAX_CHARS,
    MAX_DEPTH,
    cut_short,
    is_oversized,
    parse_arguments,
    to_jsonable,
    was_cut,
)

MAX_CALL_ID_CHARS = 100_000
"""The longest call id that is kept. Some gateways pack a signature of the reasoning into it."""

_KEPT_ARGUMENTS = 16


def cut_name(name: str) -> str:
    """Return a tool's or an argument's name, cut short if it is far too long to be a real one."""
    return name if len(name) <= KEPT_CHARS or _is_cut_text(name) else cut_short(name)


def cut_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return oversized arguments in a few thousand characters of JSON. Short ones stay whole."""
    pairs = iter(arguments.items())
    kept = {
        cut_name(str(name)): cut_short(value) if _is_long(value) else to_jsonable(value)
        for name, value in itertools.islice(pairs, _KEPT_ARGUMENTS)
    }
    if len(arguments) > _KEPT_ARGUMENTS:
        kept["..."] = cut_short(dict(itertools.islice(pairs, _KEPT_ARGUMENTS)))
    return kept


def has_cut_argument(arguments: Mapping[str, Any]) -> bool:
    """Return whether some of these arguments were cut by `cut_arguments`."""
    return any(was_cut(name) or was_cut(value) for name, value in arguments.items())


def within_limit(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a call's arguments, cut if they are oversized, and otherwise the same object."""
    return cut_arguments(arguments) if is_oversized(arguments) else arguments


def text_within_limit(text: str) -> str:
    """Do what `within_limit` does, for arguments that are text as a model sent it.

    A JSON object stays one, so that a provider accepts it back.
    """
    arguments = parse_arguments(text)
    if arguments is None:
        return cut_short(text) if len(text) > MAX_CHARS else text
    if len(text) > MAX_CHARS or is_oversized(arguments):
        return json.dumps(within_limit(arguments), ensure_ascii=False, separators=(",", ":"))
    return text


def _is_long(value: Any) -> bool:
    return is_oversized(value, KEPT_CHARS + len('""'), MAX_DEPTH - 1)


def _is_cut_text(text: str) -> bool:
    return was_cut(text) and len(text) < 2 * KEPT_CHARS
