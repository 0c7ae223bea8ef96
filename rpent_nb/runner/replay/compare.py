"""Compare a replayed call's result with the saved one, within a tolerance."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from rpent_nb.errors import pluralize, short_repr
from rpent_nb.record.trace import CallRecord

# Graphics drivers differ a little in depth, and so in all that is measured from it.
TOLERANCE = 0.002
"""The tolerance for a measurement, in metres or radians. It is relative for values above 1."""
COUNT_TOLERANCE = 0.02
"""The relative tolerance for an integer, such as a count of pixels."""

_TOKEN = re.compile(r"[-+]?\d+\.\d*(?:e[-+]?\d+)?|[-+]?\d+|[^\W\d]\w*")
# Keys that don't describe the world. `step` is a call number, which any call by a person shifts.
_IGNORED_KEYS = ("notice", "person_says", "step", "traceback")
_PRINTED_KEYS = ("output", "value")


def first_difference(saved: Sequence[CallRecord], now: Sequence[CallRecord]) -> str | None:
    """Describe the first way in which a call turned out differently, or return None.

    Args:
        saved: The saved call, then any calls that its code made.
        now: The replayed call, then any that its code made. Keys that only these results have are
            ignored.
    """
    for number, (old, new) in enumerate(zip(saved[1:], now[1:], strict=False), 1):
        difference = _compare("the tool", old.tool, new.tool) or _compare_results(old, new)
        if difference:
            return f"in its robo call {number}, {new.tool}, {difference}"
    if len(saved) != len(now):
        return (
            f"it made {pluralize(len(now) - 1, 'robo call')}, and {len(saved) - 1} in the saved run"
        )
    return _compare_results(saved[0], now[0])


def _compare_results(saved: CallRecord, now: CallRecord) -> str | None:
    old, new = saved.result, now.result
    if (old.error is None) != (new.error is None):
        return _differs("error", old.error, new.error)
    if old.error and not (
        saved.is_cell or saved.moved or now.moved or saved.rejected != now.rejected
    ):
        return None  # Both were refused. The wording may differ between releases.
    for key, value in old.data.items():
        may_grow = saved.is_cell and key in _PRINTED_KEYS
        if key == "problem":  # A later release may add a sentence on the cause.
            may_grow = isinstance(value, str) and isinstance(new.data.get(key), str)
        if may_grow:
            difference = _compare_printed(key, value, new.data.get(key, ""))
        else:
            difference = None if key in _IGNORED_KEYS else _compare(key, value, new.data.get(key))
        if difference:
            return difference
    return None


def _compare(path: str, old: Any, new: Any) -> str | None:
    if isinstance(old, dict) and isinstance(new, dict):
        found = (_compare(f"{path}.{key}", value, new.get(key)) for key, value in old.items())
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        found = (_compare(f"{path}[{i}]", value, new[i]) for i, value in enumerate(old))
    elif isinstance(old, list) and isinstance(new, list):
        return _differs(f"the length of {path}", len(old), len(new))
    else:
        return None if _matches(old, new) else _differs(path, old, new)
    return next(filter(None, found), None)


def _matches(old: Any, new: Any) -> bool:
    if isinstance(old, str) and isinstance(new, str):
        pairs = itertools.zip_longest(_TOKEN.findall(old), _TOKEN.findall(new), fillvalue="")
        return all(_same_token(*pair) for pair in pairs)
    if type(old) is int and type(new) is int:
        return abs(new - old) <= COUNT_TOLERANCE * abs(old)
    if type(old) in (int, float) and type(new) in (int, float):
        return math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(old == new) and type(old) is type(new)


def _same_token(old: str, new: str) -> bool:
    if old == new or not all(re.match(r"[-+]?\d", token) for token in (old, new)):
        return old == new
    decimals = len(old.partition(".")[2])
    if "." not in old + new:
        return math.isclose(float(old), float(new), rel_tol=COUNT_TOLERANCE)
    rounding = 10.0**-decimals if decimals > 1 else 0  # Printing may round close numbers apart.
    return math.isclose(float(old), float(new), rel_tol=TOLERANCE, abs_tol=TOLERANCE + rounding)


def _compare_printed(key: str, old: str, new: str) -> str | None:
    """Require the saved tokens in order. Extra ones pass, since printed results may gain keys."""
    remaining = iter(_TOKEN.findall(new))
    for token in _TOKEN.finditer(old):
        if not any(_same_token(token[0], candidate) for candidate in remaining):
            return f"its {key} no longer has {short_repr(old[token.start() :].splitlines()[0])}"
    return None


def _differs(what: str, old: Any, new: Any) -> str:
    return f"{what} is {short_repr(new, 200)}, and was {short_repr(old, 200)} in the saved run"
