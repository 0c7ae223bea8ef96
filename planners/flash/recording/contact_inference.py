"""Decide which object each call of a solved run follows.

The objects that count are those that the hand moved, and those on which it put something down. A
bystander that it merely passed over is never an anchor.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb.planners.flash.plan import PRIMITIVES
from rpent_nb.record.trace import CallRecord

Things = Mapping[str, Mapping[str, Any]]
"""The objects of a result of `survey`."""
Surveyor = Callable[[int, tuple[float, ...] | None], Things]
"""Gives them after some calls of the trace, with their distances from any point."""

_REACH = 0.20
"""A plain move follows an object if it ends no further from where that was worked on."""
_EMPTY_HAND, _IN_HAND = 0.002, 0.05
_MOVED, _METRES_PER_RADIAN = 0.01, 0.05


def holding(data: Mapping[str, Any]) -> float | None:
    """The fingers' opening in a motion's result, if they have closed on something."""
    return data["opening"] if data["gripper"] == "close" and data["opening"] > _EMPTY_HAND else None


def is_carried(name: str, before: Things, after: Things) -> bool:
    """Whether an object has been taken elsewhere, and not just nudged."""
    return math.dist(before[name]["xyz"], after[name]["xyz"]) > _IN_HAND


@dataclass(frozen=True)
class _Work:
    """What a call worked on, which is None for the table, and where the hand was."""

    name: str | None
    place: Sequence[float]


def _most_moved(before: Things, after: Things) -> str | None:
    def motion(name: str) -> float:
        old, new = before[name], after[name]
        turn = np.abs(np.subtract(old["axes"], new["axes"])).max()
        return math.dist(old["xyz"], new["xyz"]) + _METRES_PER_RADIAN * turn

    moved = [name for name in before if motion(name) > _MOVED]
    # What lies in a drawer moves as far as the drawer does.
    return max(moved, key=lambda name: ("part_of" in before[name], motion(name)), default=None)


def _at_hand(things: Things) -> str | None:
    name = min(things, key=lambda name: things[name]["distance"], default=None)
    return name if name and things[name]["distance"] <= _IN_HAND else None


def _touched(call: CallRecord, n: int, survey: Surveyor) -> str | None:
    """What a call that ends with an empty hand worked on."""
    if call.tool in ("release", "set_gripper", "hover"):
        return None
    name = _most_moved(survey(n, None), survey(n + 1, None))
    if name and call.tool == "swing_door":  # Its hinge is the whole's, however far it stands open.
        return str(survey(n, None)[name].get("part_of", name))
    if not name and call.tool == "turn_knob":  # One that is at its stop hardly moves.
        return _at_hand(survey(n, tuple(call.arguments["xyz"])))
    return name


def _worked_on(calls: Mapping[int, CallRecord], survey: Surveyor) -> dict[int, _Work]:
    """The calls that matter, by their places in the trace."""
    order, found = list(calls), {}
    hands = {n: tuple(call.result.data["hand_xyz"]) for n, call in calls.items()}
    for held, group in itertools.groupby(order, lambda n: bool(holding(calls[n].result.data))):
        span = list(group)
        if not held:
            for n in span:
                if n not in found and (name := _touched(calls[n], n, survey)):
                    found[n] = _Work(name, hands[n])
            continue
        first, last = span[0], span[-1]
        release = next((n for n in order if n > last), last)
        things = survey(last + 1, hands[last])
        if (name := _at_hand(things)) is None:
            continue
        if "part_of" in things[name]:
            found |= {n: _Work(name, hands[n]) for n in (*span, release)}
            continue
        # A move that closes the gripper does so where it starts.
        began = calls[first].tool in PRIMITIVES and "xyz" in calls[first].arguments
        grasped = max((n for n in order if n < first), default=first) if began else first
        found[grasped] = _Work(name, hands[grasped])
        end = release if calls[release].tool in ("place", "pull") else last
        if end != grasped:
            found[end] = _Work(survey(release + 1, None)[name].get("on"), hands[end])
    return found


def bind(calls: Mapping[int, CallRecord], survey: Surveyor) -> dict[int, str | None]:
    """The object that each call follows, by the call's place in the trace."""
    worked_on = dict(sorted(_worked_on(calls, survey).items()))
    names: dict[int, str | None] = {}
    for n, call in calls.items():
        before = [work for at, work in worked_on.items() if at < n][-1:]
        after = [work for at, work in worked_on.items() if at > n][:1]
        target = call.arguments.get("xyz")
        if n in worked_on or target is None:
            works = [worked_on[n]] if n in worked_on else []
        else:
            works = after if call.tool == "hover" else before + after
            works = [work for work in works if math.dist(target[:2], work.place[:2]) <= _REACH]
            works.sort(key=lambda work: math.dist(target[:2], work.place[:2]))
        names[n] = works[0].name if works else None
    return names
