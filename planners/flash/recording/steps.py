"""Turn calls into steps whose points are offsets from anchors."""

import warnings
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from rpent_nb.planners.flash.plan import PRIMITIVES, Anchor, Point, PointName, Step, held_opening
from rpent_nb.planners.flash.recording.anchors import AnchorBuilder
from rpent_nb.planners.flash.recording.contact_inference import infer_followed_objects, is_carried
from rpent_nb.record.trace import CallRecord


def calls_to_steps(
    builder: AnchorBuilder, calls: Mapping[int, CallRecord]
) -> tuple[dict[str, Anchor], list[Step]]:
    """Convert a run's motions into a plan's steps. Grasps that missed are left out.

    Args:
        builder: Builds anchors from the run's episode.
        calls: The motions, by index in the trace.

    Returns:
        The anchors that the steps need, by name, and the steps.
    """
    misses = [n for n, call in calls.items() if _is_missed_grasp(call)]
    calls = {n: call for n, call in calls.items() if n not in misses}
    objects = infer_followed_objects(calls, builder.survey)
    order = list(calls)
    names = [builder.reference_object(objects[n], n) for n in order]
    anchors: dict[str, Anchor] = {}
    for name in dict.fromkeys(filter(None, names)):
        last_use = max(index for index, other in enumerate(names) if other == name)
        anchor_name, found = builder.anchors_for(name, [0, *order[1 : last_use + 1]])
        if not found:
            message = f"The cameras never find {name}, so the plan will not follow it."
            warnings.warn(message, stacklevel=2)
        names = [anchor_name if other == name else other for other in names]
        anchors |= found
    steps = []
    for index, (n, anchor) in enumerate(zip(order, names, strict=True)):
        if anchor is None or anchor not in anchors or index < anchors[anchor].after:
            steps.append(_step(calls[n]))
            continue
        start, before, after = (builder.survey(count, None) for count in (0, n, n + 1))
        is_part = "part_of" in start[anchor]
        # A missed grasp may have nudged the object. Replay skips the miss, so it finds the object
        # unmoved, and the offsets must be measured from where the nudge left it.
        missed = any(miss < n for miss in misses) and not is_part
        not_used_yet = anchor not in names[: max(index - 1, 0)]
        nudge = np.zeros(3)
        if missed and not_used_yet:
            nudge = np.subtract(before[anchor]["xyz"], start[anchor]["xyz"])
        # The destination of a pushed object does not depend on where the object started.
        is_slid = calls[n].tool == "push" and not is_part and is_carried(anchor, before, after)
        origin = (anchors[anchor].position + nudge).tolist()
        steps.append(_step(calls[n], anchor, origin, ["to"] if is_slid else []))
    used = {step.anchor for step in steps}
    relations = [anchor.relation for name, anchor in anchors.items() if name in used]
    used |= {relation.to for relation in relations if relation}
    return {name: anchor for name, anchor in anchors.items() if name in used}, steps


def offset(point: Sequence[float], origin: Sequence[float]) -> Point:
    """Return `point - origin` as a plan stores it: rounded to 0.1 mm, with no negative zero."""
    x, y, z = (round(a - b, 4) + 0.0 for a, b in zip(point, origin, strict=True))
    return x, y, z


def _is_missed_grasp(call: CallRecord) -> bool:
    data = call.result.data
    missed = call.tool in ("grasp", "pick_up") and not data["ok"] and not held_opening(data)
    return missed and call.steps_to_success is None


def _step(
    call: CallRecord,
    name: str | None = None,
    origin: Sequence[float] = (),
    fixed: Sequence[str] = (),
) -> Step:
    """Convert a call. With an anchor `name`, its points become offsets, except those in `fixed`."""
    data = call.result.data
    arguments = dict(call.arguments)
    points = [key for key in get_args(PointName) if name and key in arguments and key not in fixed]
    offsets = {key: offset(arguments.pop(key), origin) for key in points}
    is_primitive = call.tool in PRIMITIVES and bool(offsets)
    return Step(
        tool=call.tool,
        arguments=arguments,
        anchor=name if offsets else None,
        offsets=offsets,
        yaw=arguments.get("target_yaw", data["yaw"]) if is_primitive else None,
        # A short `set_gripper` ends with the fingers still moving, so its opening is not checked.
        holding=held_opening(data) if call.tool != "set_gripper" else None,
        checked=data.get("ok", data.get("picked", True)),
    )
