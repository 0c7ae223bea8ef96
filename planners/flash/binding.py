"""Decide which object each target of a solved run follows.

The objects that count are those that the hand closed on, and those at which it put something down
or solved the task. A bystander that it merely passed over is never an anchor.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from rpent_nb.trace import Call

Places = Mapping[str, Sequence[float]]
"""The middle of each object. Its top would mislead: a stove's is its knob."""

_REACH = 0.20
"""A target follows an object no further away than this, horizontally."""
_EMPTY_HAND = 0.0025
_LIFTED = 0.02


def holding(data: Mapping[str, Any]) -> float | None:
    """The fingers' opening in a motion's result, if they have closed on something."""
    return data["opening"] if data["gripper"] == "close" and data["opening"] > _EMPTY_HAND else None


def _nearest(point: Sequence[float], objects: Places) -> str | None:
    near = [name for name in objects if math.dist(point[:2], objects[name][:2]) <= _REACH]
    return min(near, key=lambda name: math.dist(point, objects[name]), default=None)


def _worked_on(calls: Sequence[Call], objects: Places) -> dict[int, str | None]:
    """The object at each call that matters, by the call's index."""
    results = [call.result.data for call in calls]
    places = [data["hand_xyz"] for data in results]
    found: dict[int, str | None] = {}
    for held, group in itertools.groupby(range(len(calls)), lambda i: bool(holding(results[i]))):
        span = list(group)
        first, last = span[0], span[-1]
        if not held:
            continue
        # A move that closes the gripper does so where it starts.
        grasp = places[first - 1 if first and "xyz" in calls[first].arguments else first]
        name = found[first] = _nearest(grasp, objects)
        if max(places[index][2] for index in span) - grasp[2] < _LIFTED:
            found.update(dict.fromkeys(span, name))  # A drawer or a knob: all of it is about that.
        elif last > first:
            # What is carried can't mark where it is put down, but it may be picked up again.
            others = {other: place for other, place in objects.items() if other != name}
            found[last] = _nearest(places[last], others)
    solved = next((index for index, data in enumerate(results) if data["success"]), len(calls) - 1)
    if not any(holding(data) for data in results[max(solved - 2, 0) : solved + 1]):
        found.setdefault(solved, _nearest(places[solved], objects))
    return found


def bind(calls: Sequence[Call], objects: Places) -> list[str | None]:
    """The anchor of each call: its own object, or else the nearer of the last and the next."""
    worked_on = {at: name for at, name in sorted(_worked_on(calls, objects).items()) if name}
    names: list[str | None] = []
    for index, call in enumerate(calls):
        before = [name for at, name in worked_on.items() if at < index][-1:]
        after = [name for at, name in worked_on.items() if at > index][:1]
        nearby = {name: objects[name] for name in before + after}
        target = call.arguments.get("xyz")
        names.append(target and (worked_on.get(index) or _nearest(target, nearby)))
    return names
