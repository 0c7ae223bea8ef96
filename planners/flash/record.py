"""Turn a solved run into a plan."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from rpent_nb import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash.plan import MOTIONS, Anchor, Plan, Source, Step
from rpent_nb.saved import SavedRun
from rpent_nb.session import Session
from rpent_nb.trace import Call

_REACH = 0.20
"""A target follows an object no further away than this, horizontally."""
_EMPTY_HAND = 0.0025


def record(saved: SavedRun, author: str | None = None) -> Plan:
    """Tie a solved run's targets to the objects that it worked on.

    Args:
        saved: The run. It need not have used `segment`: its first scene is looked at afresh.
        author: Who or what chose the calls. By default, the run's model or planner.
    """
    result, name = saved.result, files.shown(saved.output_dir)
    if not result.environment_success:
        raise UsageError(f"{name} did not solve its task. Only a solved run can be recorded.")
    calls = [call for call in saved.trace if call.rows[0] < call.rows[1]]
    for call in calls:
        if call.tool not in MOTIONS or call.result.error:
            raise UsageError(f"{name} moved by {call.code}. A plan holds: {', '.join(MOTIONS)}.")
    if not calls:
        raise UsageError(f"{name} made no motion, so there is nothing to record.")
    objects = _first_sight(saved)
    names = _bind(calls, objects)
    if author is None:
        author = (result.planner.model or result.planner.name) if result.planner else "person"
    return Plan(
        robot=result.robot,
        suite=result.suite,
        task=result.task,
        instruction=result.instruction,
        source=Source(seed=result.seed, author=author, privileged=result.privileged),
        anchors={name: objects[name] for name in names if name},
        steps=[_step(call, name, objects) for call, name in zip(calls, names, strict=True)],
    )


def _first_sight(saved: SavedRun) -> dict[str, Anchor]:
    episode = saved.result.model_dump(include={"robot", "suite", "task", "seed"})
    with (
        tempfile.TemporaryDirectory() as folder,
        Session(**episode, perception="sim", output_dir=folder) as session,
    ):
        names = [seen["name"] for seen in session.call("list_objects").data["objects"]]
        return {name: Anchor.seen(session.call("segment", prompt=name).data) for name in names}


def _holding(data: Mapping[str, Any]) -> float | None:
    return data["opening"] if data["gripper"] == "close" and data["opening"] > _EMPTY_HAND else None


def _nearest(point: Sequence[float], objects: Mapping[str, Anchor]) -> str | None:
    near = [name for name in objects if math.dist(point[:2], objects[name].position[:2]) <= _REACH]
    return min(near, key=lambda name: math.dist(point, objects[name].position), default=None)


def _bind(calls: Sequence[Call], objects: Mapping[str, Anchor]) -> list[str | None]:
    """The anchor of each call.

    The objects that count are those at which the gripper closed or opened, or at which the task
    came to be solved. A target follows the nearer of the one before it and the one after it, so
    that a bystander which the hand merely passed over is never an anchor.
    """
    worked_on: dict[int, str] = {}
    free, closed, solved = dict(objects), False, False
    for index, call in enumerate(calls):
        data = call.result.data
        closes = data["gripper"] == "close" or (data["gripper"] == "hold" and closed)
        if closes != closed or (data["success"] and not solved):
            # A move that changes the gripper does so where it starts.
            moves_off = closes != closed and "xyz" in call.arguments and index > 0
            where = (calls[index - 1].result.data if moves_off else data)["hand_xyz"]
            if name := _nearest(where, free):
                worked_on[index] = name
                if closes and not closed and _holding(data):
                    del free[name]  # What is carried can't mark where it is put down.
                elif closed and not closes and not _holding(calls[index - 1].result.data):
                    free = dict(objects)  # That grasp had missed.
        closed, solved = closes, data["success"]

    names: list[str | None] = []
    for index, call in enumerate(calls):
        before = [name for at, name in worked_on.items() if at <= index][-1:]
        after = [name for at, name in worked_on.items() if at >= index][:1]
        nearby = {name: objects[name] for name in before + after}
        names.append(_nearest(call.arguments["xyz"], nearby) if "xyz" in call.arguments else None)
    return names


def _step(call: Call, name: str | None, objects: Mapping[str, Anchor]) -> Step:
    data, arguments = call.result.data, dict(call.arguments)
    # A short `set_gripper` ends with the fingers still on their way, so only moves are checked.
    holding = _holding(data) if call.tool != "set_gripper" else None
    if name is None:
        return Step(tool=call.tool, arguments=arguments, holding=holding)
    x, y, z = (
        round(target - origin, 4) + 0.0
        for target, origin in zip(arguments.pop("xyz"), objects[name].position, strict=True)
    )
    return Step(
        tool=call.tool,
        arguments=arguments,
        anchor=name,
        offset=(x, y, z),
        yaw=arguments.get("target_yaw", data["yaw"]),
        holding=holding,
    )
