"""Carry out a plan on a new layout."""

import math
from typing import Any

from rpent_nb.planners.flash.plan import PRIMITIVES, Plan, Step
from rpent_nb.planners.flash.recording.contact_inference import holding
from rpent_nb.planners.flash.tool_client import Data, Failed, ToolClient
from rpent_nb.planners.flash.tracking import Tracker

_TRIES = 3
_LOST_GRIP = 0.4
"""A grasp has failed when the opening is below this share of the recorded one."""
_YAW_SLACK = 0.1
_BACK_OFF = 0.08
_VARIATIONS = (0.0, 0.3, -0.3)
"""For each try, how much further round a round object the hand goes."""
_HIGHER, _HIGH = (0.0, 0.04, 0.08), 0.15
"""For each try, how much higher a blocked carry goes, and from where if its step does not say."""


class PlanExecutor:
    """One attempt at a plan. It sees the world only through the results of calls.

    Args:
        hand: The hand's state now.
        home: Where the hand was when the episode began, clear of the cameras' view.
    """

    def __init__(self, plan: Plan, call: ToolClient, hand: Data, home: list[float]) -> None:
        self._plan, self._call, self._hand, self._home = plan, call, hand, home
        self._tracker = Tracker(plan.anchors, call)
        self._refined: set[str] = set()
        self._tries, self._skew = 0, 0.0

    def run(self) -> tuple[bool, str]:
        """Replay every step. Returns whether the task is solved, and a summary."""
        try:
            self._follow_steps()
            if not self._hand["success"]:
                self._move("set_gripper", gripper=0, steps=20)  # Something may still be falling.
            if not self._hand["success"]:
                raise Failed("The plan ran to its end, but the task is not solved.")
        except Failed as failure:
            return False, str(failure)
        return True, "The plan solved the task."

    def _follow_steps(self) -> None:
        steps, index, failed = self._plan.steps, 0, -1
        while index < len(steps):
            step = steps[index]
            self._look(index)
            self._move(step.tool, **self._arguments(step))
            if problem := self._problem(step):
                self._tries, failed = self._tries + 1, max(failed, index)
                if self._tries == _TRIES:
                    raise Failed(f"Step {index + 1}, {step.tool}, failed {_TRIES} times. {problem}")
                index = self._start_over(index)
            else:
                if index >= failed and not step.holding:
                    self._tries = 0
                index += 1

    def _look(self, index: int) -> None:
        """Find the anchors that must be known by now, and look closely at the next one."""
        plan, tracker = self._plan, self._tracker
        due = [name for name in tracker.missing if plan.anchors[name].after <= index]
        tracker.find(list(tracker.missing) if index == 0 else due)
        if reasons := [tracker.missing[name] for name in due if name in tracker.missing]:
            raise Failed(" ".join(reasons))
        name, last = plan.steps[index].anchor, plan.steps[index - 1]
        if index and name and name == last.anchor and name not in self._refined:
            self._refined.add(name)
            if last.tool in ("hover", "move_to", "move_pose") and self._hand["gripper"] != "close":
                tracker.refine(name)

    def _problem(self, step: Step) -> str | None:
        if self._hand["success"]:
            return None
        if step.checked and "problem" in self._hand:
            return str(self._hand["problem"])
        if step.checked and self._hand.get("picked") is False:
            return "The policy picked nothing up."
        if step.holding and self._hand["opening"] < _LOST_GRIP * step.holding:
            return "The fingers hold nothing."
        return None

    def _start_over(self, failed: int) -> int:
        """Let go, find the object again, and return the step that begins its approach."""
        steps, index = self._plan.steps, failed
        if steps[failed].tool == "place" and holding(self._hand):
            return failed
        while index and steps[index - 1].holding:
            index -= 1
        name = next((step.anchor for step in steps[index::-1] if step.anchor), None)
        while index and _leads_to(steps[index - 1], name):
            index -= 1
        x, y, z = self._hand["hand_xyz"]
        height = max(z + _BACK_OFF, self._home[2])
        self._move("release")
        self._move("move_to", xyz=[x, y, height])
        if name and not self._tracker.find_again(name, [x, y, z]):
            self._move("move_to", xyz=[*self._home[:2], height])
            if not self._tracker.find_again(name, [x, y, z]):
                raise Failed(f"Step {failed + 1} failed, and then {name} was not found again.")
        self._refined.discard(name or "")
        return index

    def _arguments(self, step: Step) -> Data:
        """A step's arguments, moved and turned with its anchor."""
        arguments, turn = dict(step.arguments), 0.0
        if step.anchor is not None:
            pose = self._tracker.poses[step.anchor]
            arguments |= {name: pose.point(offset) for name, offset in step.offsets.items()}
            turn = pose.turn
            if step.tool in ("hover", "grasp") and not self._plan.anchors[step.anchor].symmetry:
                turn = _VARIATIONS[self._tries]
        if step.tool == "place":
            _add(arguments, "turn", turn - self._skew)
            if self._tries:
                arguments["clearance"] = _HIGHER[self._tries] + arguments.get("clearance", _HIGH)
        elif step.anchor is None:
            return arguments
        if step.yaw is not None:
            yaw = math.remainder(step.yaw + turn, math.tau)
            is_off = abs(math.remainder(yaw - self._hand["yaw"], math.tau)) > _YAW_SLACK
            if is_off or "target_yaw" in arguments:
                arguments["target_yaw"] = round(yaw, 4)
        elif step.tool not in (*PRIMITIVES, "pull"):
            _add(arguments, "heading", turn)
        self._skew = turn
        return arguments

    def _move(self, tool: str, /, **arguments: Any) -> None:
        self._hand = self._call(tool, **arguments)
        if self._hand.get("stopped_by") == "max_steps" and "xyz" in arguments:
            self._hand = self._call(tool, **arguments)  # It is further than it was when recorded.


def _leads_to(step: Step, name: str | None) -> bool:
    """Whether a step is part of the way to an object, and no act of its own."""
    return step.tool in (*PRIMITIVES, "hover") and step.anchor in (name, None) and not step.holding


def _add(arguments: Data, name: str, angle: float) -> None:
    if angle:
        arguments[name] = round(math.remainder(arguments.get(name, 0) + angle, math.tau), 4)
