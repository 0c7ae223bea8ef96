"""`PlanExecutor`: replays a plan on a new layout, and retries the steps that fail.

It reads no ground-truth pose or mask, so it must import nothing from `recording`.
"""

import math
from typing import Any

from rpent_nb.planners.flash.plan import PIXEL_ONLY, POINTING, PRIMITIVES, Plan, Step, held_opening
from rpent_nb.planners.flash.tool_client import Data, PlanFailedError, ToolClient
from rpent_nb.planners.flash.tracking import AnchorTracker

_MAX_TRIES = 3
_MIN_OPENING_SHARE = 0.4
"""A grasp has failed when the opening is below this share of the recorded one."""
_YAW_TOLERANCE_RAD = 0.1
"""A primitive move corrects the end effector's yaw if it is further off than this."""
_BACK_OFF_M = 0.08
"""The end effector rises at least this far before a retry."""
_RETRY_HEADINGS_RAD = (0.0, 0.3, -0.3)
"""For each try, the change of heading from which a round object is grasped."""
_RETRY_EXTRA_CLEARANCES_M = (0.0, 0.04, 0.08)
"""For each try, how much higher than its clearance a `place` carries the object."""
_DEFAULT_CLEARANCE_M = 0.15
"""The clearance to which that is added, if the step gives none."""
_VISIBLE_M = 0.015
"""A point counts as visible if a pixel shows a surface this close to it."""


class PlanExecutor:
    """One attempt at a plan. It sees the world only through the results of tool calls.

    Args:
        plan: The plan to replay.
        client: Makes the calls.
        status: The fields of the current observation, such as `hand_xyz`, `opening` and `success`.
        home: The end effector's position when the episode began, where it is clear of the cameras.
    """

    def __init__(self, plan: Plan, client: ToolClient, status: Data, home: list[float]) -> None:
        self._plan = plan
        self._client = client
        self._status = status  # The result of the latest motion.
        self._home = home
        self._tracker = AnchorTracker(plan.anchors, client)
        self._refined: set[str] = set()
        self._failures = 0
        self._last_rotation = (
            0.0  # The rotation given to the latest step that followed an anchor or placed.
        )

    def run(self) -> tuple[bool, str]:
        """Replay every step, and return whether the task is solved and a summary."""
        try:
            self._follow_steps()
            # A pointing tool waits by itself, and its toolset has no `set_gripper`.
            if not self._status.get("success") and self._plan.steps[-1].tool not in POINTING:
                self._move("set_gripper", gripper=0, steps=20)  # Something may still be falling.
            if "success" not in self._status:
                return True, "The plan ran to its end. Its success is hidden."
            if not self._status["success"]:
                raise PlanFailedError("The plan ran to its end, but the task is not solved.")
        except PlanFailedError as failure:
            return False, str(failure)
        return True, "The plan solved the task."

    def _follow_steps(self) -> None:
        steps = self._plan.steps
        index = 0
        furthest_failure = -1
        while index < len(steps):
            step = steps[index]
            self._locate_anchors(index)
            self._move(step.tool, **self._arguments(step))
            if problem := self._problem(step):
                self._failures += 1
                furthest_failure = max(furthest_failure, index)
                if self._failures == _MAX_TRIES:
                    raise PlanFailedError(
                        f"Step {index + 1}, {step.tool}, failed {_MAX_TRIES} times. {problem}"
                    )
                index = self._start_over(index)
            else:
                # The count restarts only once the failed step is passed, with an empty gripper.
                if index >= furthest_failure and not step.holding:
                    self._failures = 0
                index += 1

    def _locate_anchors(self, index: int) -> None:
        """Find the anchors that are due by step `index`, and refine the one being approached."""
        plan = self._plan
        tracker = self._tracker
        due = [name for name in tracker.missing if plan.anchors[name].after <= index]
        tracker.find(list(tracker.missing) if index == 0 else due)
        if reasons := [tracker.missing[name] for name in due if name in tracker.missing]:
            raise PlanFailedError(" ".join(reasons))
        name = plan.steps[index].anchor
        previous = plan.steps[index - 1]
        if index and name and name == previous.anchor and name not in self._refined:
            self._refined.add(name)
            if (
                previous.tool in ("hover", "move_to", "move_pose")
                and self._status["gripper"] != "close"
            ):
                tracker.refine(name)

    def _problem(self, step: Step) -> str | None:
        """Return why the step that just ran failed, or None if it did not."""
        if self._status.get("success"):
            return None
        # A plain move may stall on what it is lowered onto, and a poor grasp may still hold. Both
        # have a `problem`, but are judged by the opening alone.
        still_holds = step.tool == "grasp" and held_opening(self._status)
        if step.checked and self._status.get("ok") is False and not still_holds:
            return str(self._status["problem"])
        if step.checked and self._status.get("picked") is False:
            return "The policy picked nothing up."
        if step.tool in POINTING:  # It checks its own grasp, and may choose another than before.
            return None
        if step.holding and self._status["opening"] < _MIN_OPENING_SHARE * step.holding:
            return "The fingers hold nothing."
        return None

    def _start_over(self, failed: int) -> int:
        """Release, find the object again, and return the index of the step to resume from."""
        steps = self._plan.steps
        index = failed
        if steps[failed].tool in ("place", "put_down") and held_opening(self._status):
            return failed
        while index and steps[index - 1].holding:
            index -= 1
        name = next((step.anchor for step in steps[index::-1] if step.anchor), None)
        while index and _is_approach(steps[index - 1], name):
            index -= 1
        x, y, z = self._status["hand_xyz"]
        height = max(z + _BACK_OFF_M, self._home[2])
        if steps[failed].tool not in POINTING:  # Those let go and back off by themselves.
            self._move("release")
            self._move("move_to", xyz=[x, y, height])
        if name and not self._tracker.find_again(name, [x, y, z]):
            self._move("move_to", xyz=[*self._home[:2], height])
            if not self._tracker.find_again(name, [x, y, z]):
                raise PlanFailedError(
                    f"Step {failed + 1} failed, and then {name} was not found again."
                )
        self._refined.discard(name or "")
        return index

    def _arguments(self, step: Step) -> Data:
        """Return a step's arguments, translated and rotated with its anchor."""
        arguments = dict(step.arguments)
        rotation = 0.0
        if step.anchor is not None:
            pose = self._tracker.poses[step.anchor]
            arguments |= {name: pose.point(offset) for name, offset in step.offsets.items()}
            rotation = pose.rotation
            if step.tool in ("hover", "grasp") and not self._plan.anchors[step.anchor].symmetry:
                rotation = _RETRY_HEADINGS_RAD[self._failures]
        if step.tool in POINTING:
            had_pixel = step.tool in PIXEL_ONLY or "camera" in arguments
            return self._with_pixel(step.tool, arguments) if had_pixel else arguments
        if step.tool == "place":
            _add_angle(arguments, "turn", rotation - self._last_rotation)
            if self._failures:
                arguments["clearance"] = _RETRY_EXTRA_CLEARANCES_M[self._failures] + arguments.get(
                    "clearance", _DEFAULT_CLEARANCE_M
                )
        elif step.anchor is None:
            return arguments
        if step.yaw is not None:
            yaw = math.remainder(step.yaw + rotation, math.tau)
            is_off = abs(math.remainder(yaw - self._status["yaw"], math.tau)) > _YAW_TOLERANCE_RAD
            if is_off or "target_yaw" in arguments:
                arguments["target_yaw"] = round(yaw, 4)
        elif step.tool not in (*PRIMITIVES, "pull"):
            _add_angle(arguments, "heading", rotation)
        self._last_rotation = rotation
        return arguments

    def _with_pixel(self, tool: str, arguments: Data) -> Data:
        """Return a call's arguments with a pixel that shows their `xyz`, in its place.

        The recorded camera is tried first, then the default one, and then the episode's first
        image, in which the arm hides little. Failing those, a tool that takes `xyz` keeps it.
        """
        rest = dict(arguments)
        xyz = rest.pop("xyz")
        images: list[Data] = [{"camera": rest.pop("camera")}] if "camera" in rest else []
        for image in (*images, {}, {"step": 0}):
            found = self._client("find_pixel", xyz=xyz, **image)
            if found.get("distance", math.inf) <= _VISIBLE_M:
                return {"point": found["point"], **image, **rest}
        if tool in PIXEL_ONLY:
            raise PlanFailedError(f"No camera sees the target of {tool}, at {xyz}.")
        return {"xyz": xyz, **rest}

    def _move(self, tool: str, /, **arguments: Any) -> None:
        self._status = self._client(tool, **arguments)
        ran_out = self._status.get("stopped_by") == "max_steps" and "xyz" in arguments
        if ran_out and not arguments.get("per_axis"):  # Such a move also runs out when blocked.
            # The target is further away than it was when recorded, so keep going.
            self._status = self._client(tool, **arguments)


def _is_approach(step: Step, name: str | None) -> bool:
    """Return whether a step only travels toward the anchor `name`, with an empty gripper."""
    return (
        step.tool in (*PRIMITIVES, "hover", "look_at")
        and step.anchor in (name, None)
        and not step.holding
    )


def _add_angle(arguments: Data, name: str, angle: float) -> None:
    if angle:
        arguments[name] = round(math.remainder(arguments.get(name, 0) + angle, math.tau), 4)
