"""Turn a solved run into a plan."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from rpent_nb import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash.anchoring import Studio
from rpent_nb.planners.flash.binding import bind, holding, is_carried
from rpent_nb.planners.flash.plan import MOTIONS, PRIMITIVES, Anchor, Plan, PointName, Source, Step
from rpent_nb.saved import SavedRun
from rpent_nb.trace import Call


def record(saved: SavedRun, author: str | None = None) -> Plan:
    """Tie a solved run's targets to the objects that it worked on.

    Args:
        saved: The run. It need not have looked at anything: its scene is looked at afresh.
        author: Who or what chose the calls. By default, the run's model or planner.
    """
    result, name = saved.result, files.shown(saved.output_dir)
    if not result.environment_success:
        raise UsageError(f"{name} did not solve its task. Only a solved run can be recorded.")
    calls = {n: call for n, call in enumerate(saved.trace) if call.moved}
    for call in calls.values():
        if call.tool not in MOTIONS or call.result.error:
            raise UsageError(f"{name} moved by {call.code}. A plan holds: {', '.join(MOTIONS)}.")
    if not calls:
        raise UsageError(f"{name} made no motion, so there is nothing to record.")
    with tempfile.TemporaryDirectory() as folder:
        with warnings.catch_warnings(action="ignore"):  # Of the run's paths, which aren't needed.
            session = saved.session(perception="sim", no_images=False, output_dir=folder)
        with session:
            anchors, steps = tie(Studio(session), calls)
    if author is None:
        author = (result.planner.model or result.planner.name) if result.planner else "person"
    return Plan(
        robot=result.robot,
        suite=result.suite,
        task=result.task,
        instruction=result.instruction,
        source=Source(seed=result.seed, author=author, privileged=result.privileged),
        anchors=anchors,
        steps=steps,
    )


def tie(studio: Studio, calls: Mapping[int, Call]) -> tuple[dict[str, Anchor], list[Step]]:
    """The anchors and the steps for some calls, which are given by their places in the trace."""
    calls = {n: call for n, call in calls.items() if not _missed(call)}
    objects, order = bind(calls, studio.survey), list(calls)
    names = [studio.stand_in(objects[n], n) for n in order]
    anchors: dict[str, Anchor] = {}
    for name in dict.fromkeys(filter(None, names)):
        last_use = max(index for index, other in enumerate(names) if other == name)
        if not (found := studio.anchors(name, [0, *order[1 : last_use + 1]])):
            message = f"The cameras never find {name}, so the plan will not follow it."
            warnings.warn(message, stacklevel=2)
        anchors |= found
    steps = []
    for index, (n, name) in enumerate(zip(order, names, strict=True)):
        if name not in anchors or index < anchors[name].after:
            steps.append(_step(calls[n]))
            continue
        start, before, after = (studio.survey(count, None) for count in (0, n, n + 1))
        is_part = "part_of" in start[name]
        # Replay does not repeat a miss, so it finds the object as it was before any nudge.
        missed = any(skipped not in calls for skipped in range(n)) and not is_part
        idle = name not in names[: max(index - 1, 0)]
        nudge = np.subtract(before[name]["xyz"], start[name]["xyz"]) * (missed and idle)
        # Where something is pushed to does not depend on where it was.
        fixed = ["to"] * (
            calls[n].tool == "push" and not is_part and is_carried(name, before, after)
        )
        steps.append(_step(calls[n], name, (anchors[name].position + nudge).tolist(), fixed))
    used = {step.anchor for step in steps}
    used |= {anchors[name].relation.to for name in anchors.keys() & used if anchors[name].relation}
    return {name: anchor for name, anchor in anchors.items() if name in used}, steps


def _missed(call: Call) -> bool:
    data = call.result.data
    return call.tool == "grasp" and not data["ok"] and not data["success"]


def _step(
    call: Call, name: str | None = None, origin: Sequence[float] = (), fixed: Sequence[str] = ()
) -> Step:
    data, arguments = call.result.data, dict(call.arguments)
    points = [key for key in get_args(PointName) if name and key in arguments and key not in fixed]
    offsets = {
        key: (np.subtract(arguments.pop(key), origin).round(4) + 0.0).tolist() for key in points
    }
    is_plain = call.tool in PRIMITIVES and bool(offsets)
    return Step(
        tool=call.tool,
        arguments=arguments,
        anchor=name if offsets else None,
        offsets=offsets,
        yaw=arguments.get("target_yaw", data["yaw"]) if is_plain else 0,
        # A short `set_gripper` ends with the fingers still on their way, so only moves are checked.
        holding=holding(data) if call.tool != "set_gripper" else None,
        checked=data.get("ok", True),
    )
