"""Infer which object each call of a solved run should follow.

Only the objects that the gripper moved, and those on which it put something down, count. An object
that it merely passed over is never an anchor.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb.planners.flash.plan import PRIMITIVES, held_opening
from rpent_nb.record.trace import CallRecord

SurveyedObjects = Mapping[str, Mapping[str, Any]]
"""The `objects` field of the `survey` tool's result: each object's true pose, by name."""
Surveyor = Callable[[int, tuple[float, ...] | None], SurveyedObjects]
"""Returns the objects after a number of calls, with their distances from a point, if given."""

_FOLLOW_RADIUS_M = 0.20
"""A move follows an object if it ends within this horizontal distance of a contact with it."""
_GRASP_RADIUS_M = 0.05
"""An object this close to the end effector may be held. One that moved further was carried."""
_MIN_MOTION_M = 0.01
"""An object has moved if its translation plus its weighted rotation is more than this."""
_METRES_PER_RADIAN = 0.05
"""The weight of rotation in that sum."""


def is_carried(name: str, before: SurveyedObjects, after: SurveyedObjects) -> bool:
    """Return whether an object was taken elsewhere between two surveys, and not just nudged."""
    return math.dist(before[name]["xyz"], after[name]["xyz"]) > _GRASP_RADIUS_M


@dataclass(frozen=True)
class _Interaction:
    """The object that a call acted on (None for the table), and the end effector's position."""

    name: str | None
    position: Sequence[float]


def _most_moved(before: SurveyedObjects, after: SurveyedObjects) -> str | None:
    def motion(name: str) -> float:
        old = before[name]
        new = after[name]
        rotation = np.abs(np.subtract(old["axes"], new["axes"])).max()
        return math.dist(old["xyz"], new["xyz"]) + _METRES_PER_RADIAN * rotation

    moved = [name for name in before if motion(name) > _MIN_MOTION_M]
    # Prefer a part: what lies in a drawer moves as far as the drawer does.
    return max(moved, key=lambda name: ("part_of" in before[name], motion(name)), default=None)


def _within_grasp(objects: SurveyedObjects) -> str | None:
    """Return the object nearest to a survey's point, if it is close enough to be held."""
    name = min(objects, key=lambda name: objects[name]["distance"], default=None)
    return name if name and objects[name]["distance"] <= _GRASP_RADIUS_M else None


def _touched(call: CallRecord, n: int, survey: Surveyor) -> str | None:
    """Return the object that a call acted on, for a call that ends with an empty gripper."""
    if call.tool in ("release", "set_gripper", "hover", "look_at"):
        return None
    name = _most_moved(survey(n, None), survey(n + 1, None))
    # A door's hinge is fixed to the object that it belongs to, however far it stands open.
    if name and call.tool == "swing_door":
        return str(survey(n, None)[name].get("part_of", name))
    # A knob that is at its limit hardly moves.
    if not name and call.tool in ("turn_knob", "turn_on", "turn_off"):
        return _within_grasp(survey(n, tuple(call.arguments["xyz"])))
    return name


def _interactions(calls: Mapping[int, CallRecord], survey: Surveyor) -> dict[int, _Interaction]:
    """Return the grasps, releases and pushes among the calls, by index in the trace."""
    order = list(calls)
    found = {}
    positions = {n: tuple(call.result.data["hand_xyz"]) for n, call in calls.items()}
    for held, group in itertools.groupby(order, lambda n: bool(held_opening(calls[n].result.data))):
        span = list(group)
        if not held:
            for n in span:
                if n not in found and (name := _touched(calls[n], n, survey)):
                    found[n] = _Interaction(name, positions[n])
            continue
        first, last = span[0], span[-1]
        release = next((n for n in order if n > last), last)
        objects = survey(last + 1, positions[last])
        if (name := _within_grasp(objects)) is None:
            continue
        if "part_of" in objects[name]:
            found |= {n: _Interaction(name, positions[n]) for n in (*span, release)}
            continue
        # A move that closes the gripper does so at its start, where the previous call ended.
        closed_at_start = calls[first].tool in PRIMITIVES and "xyz" in calls[first].arguments
        grasped = max((n for n in order if n < first), default=first) if closed_at_start else first
        found[grasped] = _Interaction(name, positions[grasped])
        end = release if calls[release].tool in ("place", "put_down", "pull") else last
        if end != grasped:
            found[end] = _Interaction(survey(release + 1, None)[name].get("on"), positions[end])
    return found


def infer_followed_objects(
    calls: Mapping[int, CallRecord], survey: Surveyor
) -> dict[int, str | None]:
    """Return the name of the object that each call follows, or None if it follows none.

    Args:
        calls: The run's motions, by index in the trace. The result has the same keys.
        survey: Gives the objects' true poses.
    """
    interactions = dict(sorted(_interactions(calls, survey).items()))
    names: dict[int, str | None] = {}
    for n, call in calls.items():
        before = [interaction for index, interaction in interactions.items() if index < n][-1:]
        after = [interaction for index, interaction in interactions.items() if index > n][:1]
        target = call.arguments.get("xyz")
        if n in interactions:
            nearby = [interactions[n]]
        elif target is None:
            nearby = []
        else:
            nearby = after if call.tool in ("hover", "look_at") else before + after
            nearby = [
                interaction
                for interaction in nearby
                if math.dist(target[:2], interaction.position[:2]) <= _FOLLOW_RADIUS_M
            ]
            nearby.sort(key=lambda interaction: math.dist(target[:2], interaction.position[:2]))
        names[n] = nearby[0].name if nearby else None
    return names
