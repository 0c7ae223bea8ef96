"""Turn calls into steps whose points are offsets from anchors."""

import warnings
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from rpent_nb.planners.flash.plan import PRIMITIVES, Anchor, Point, PointName, Step
from rpent_nb.planners.flash.recording.anchors import AnchorBuilder
from rpent_nb.planners.flash.recording.contact_inference import bind, holding, is_carried
from rpent_nb.record.trace import CallRecord


def calls_to_steps(
    studio: AnchorBuilder, calls: Mapping[int, CallRecord]
) -> tuple[dict[str, Anchor], list[Step]]:
    """The anchors and the steps for some calls, which are given by their places in the trace."""
    misses = [n for n, call in calls.items() if _missed(call)]
    calls = {n: call for n, call in calls.items() if n not in misses}
    objects, order = bind(calls, studio.survey), list(calls)
    names = [studio.stand_in(objects[n], n) for n in order]
    anchors: dict[str, Anchor] = {}
    for name in dict.fromkeys(filter(None, names)):
        last_use = max(index for index, other in enumerate(names) if other == name)
        seen, found = studio.anchors_for(name, [0, *order[1 : last_use + 1]])
        if not found:
            message = f"The cameras never find {name}, so the plan will not follow it."
            warnings.warn(message, stacklevel=2)
        names = [seen if other == name else other for other in names]
        anchors |= found
    steps = []
    for index, (n, anchor) in enumerate(zip(order, names, strict=True)):
        if anchor is None or anchor not in anchors or index < anchors[anchor].after:
            steps.append(_step(calls[n]))
            continue
        start, before, after = (studio.survey(count, None) for count in (0, n, n + 1))
        is_part = "part_of" in start[anchor]
        # Replay does not repeat a miss, so it finds the object as it was before any nudge.
        missed = any(miss < n for miss in misses) and not is_part
        idle = anchor not in names[: max(index - 1, 0)]
        nudge = np.subtract(before[anchor]["xyz"], start[anchor]["xyz"]) * (missed and idle)
        # Where something is pushed to does not depend on where it was.
        is_slid = calls[n].tool == "push" and not is_part and is_carried(anchor, before, after)
        origin = (anchors[anchor].position + nudge).tolist()
        steps.append(_step(calls[n], anchor, origin, ["to"] * is_slid))
    used = {step.anchor for step in steps}
    used |= {one.relation.to for name, one in anchors.items() if name in used and one.relation}
    return {name: anchor for name, anchor in anchors.items() if name in used}, steps


def offset(point: Sequence[float], origin: Sequence[float]) -> Point:
    """A point as a plan stores it."""
    x, y, z = (round(a - b, 4) + 0.0 for a, b in zip(point, origin, strict=True))
    return x, y, z


def _missed(call: CallRecord) -> bool:
    data = call.result.data
    return call.tool == "grasp" and not data["ok"] and not data["success"]


def _step(
    call: CallRecord,
    name: str | None = None,
    origin: Sequence[float] = (),
    fixed: Sequence[str] = (),
) -> Step:
    data, arguments = call.result.data, dict(call.arguments)
    points = [key for key in get_args(PointName) if name and key in arguments and key not in fixed]
    offsets = {key: offset(arguments.pop(key), origin) for key in points}
    is_plain = call.tool in PRIMITIVES and bool(offsets)
    return Step(
        tool=call.tool,
        arguments=arguments,
        anchor=name if offsets else None,
        offsets=offsets,
        yaw=arguments.get("target_yaw", data["yaw"]) if is_plain else None,
        # A short `set_gripper` ends with the fingers still on their way, so only moves are checked.
        holding=holding(data) if call.tool != "set_gripper" else None,
        checked=data.get("ok", data.get("picked", True)),
    )
