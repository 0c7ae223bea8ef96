"""Turn a solved run into a plan."""

import tempfile
from collections.abc import Mapping
from typing import Any

from rpent_nb import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash.binding import bind, holding
from rpent_nb.planners.flash.plan import MOTIONS, Anchor, Plan, Source, Step
from rpent_nb.saved import SavedRun
from rpent_nb.session import Session
from rpent_nb.trace import Call


def record(saved: SavedRun, author: str | None = None) -> Plan:
    """Tie a solved run's targets to the objects that it worked on.

    Args:
        saved: The run. It need not have used `segment`: its first scene is looked at afresh.
        author: Who or what chose the calls. By default, the run's model or planner.
    """
    result, name = saved.result, files.shown(saved.output_dir)
    if not result.environment_success:
        raise UsageError(f"{name} did not solve its task. Only a solved run can be recorded.")
    calls = [call for call in saved.trace if call.moved]
    for call in calls:
        if call.tool not in MOTIONS or call.result.error:
            raise UsageError(f"{name} moved by {call.code}. A plan holds: {', '.join(MOTIONS)}.")
    if not calls:
        raise UsageError(f"{name} made no motion, so there is nothing to record.")
    sights = _first_sight(saved)
    objects = {name: Anchor.seen(sight) for name, sight in sights.items()}
    names = bind(calls, {name: _middle(sight) for name, sight in sights.items()})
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


def _middle(sight: Mapping[str, Any]) -> list[float]:
    return [(low + high) / 2 for low, high in zip(sight["min_xyz"], sight["max_xyz"], strict=True)]


def _first_sight(saved: SavedRun) -> dict[str, dict[str, Any]]:
    episode = saved.result.episode_options
    with (
        tempfile.TemporaryDirectory() as folder,
        Session(**episode, perception="sim", output_dir=folder) as session,
    ):
        names = [seen["name"] for seen in session.call("list_objects").data["objects"]]
        return {name: session.call("segment", prompt=name).data for name in names}


def _step(call: Call, name: str | None, objects: Mapping[str, Anchor]) -> Step:
    data, arguments = call.result.data, dict(call.arguments)
    # A short `set_gripper` ends with the fingers still on their way, so only moves are checked.
    held = holding(data) if call.tool != "set_gripper" else None
    if name is None:
        return Step(tool=call.tool, arguments=arguments, holding=held)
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
        holding=held,
    )
