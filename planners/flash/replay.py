"""Carry out a plan on a new layout."""

import collections
import json
import math
from collections.abc import Sequence
from typing import Any

from rpent_nb.planner_toolkit import PlannerToolkit
from rpent_nb.planners.flash.plan import Anchor, Plan, Step
from rpent_nb.transcript import Message

_PICK_TRIES = 3
_LOST_GRIP = 0.4
"""A grasp has failed when the opening is below this share of the recorded one."""
_YAW_SLACK = 0.1
_BACK_OFF = 0.08


class _Failed(Exception):  # noqa: N818
    """The plan can't go on."""


class Replay:
    """One attempt at a plan. It sees the world only through tool results.

    In a fork, calls that the history holds are answered from there, so it goes on where it was.
    """

    def __init__(self, plan: Plan, toolkit: PlannerToolkit, history: Sequence[Message]) -> None:
        self._plan, self._toolkit = plan, toolkit
        self._anchors: dict[str, Anchor] = {}
        self._past = collections.deque(message for message in history if message.role == "tool")
        self._hand = toolkit.observe().data
        self._home = toolkit.observe(0).data["hand_xyz"]

    def run(self) -> None:
        """Replay every step, and finish."""
        try:
            for name in self._plan.anchors:
                self._locate(name)
            self._follow_steps()
            if not self._hand["success"]:
                self._move("set_gripper", gripper=0, steps=20)  # Something may still be falling.
            if not self._hand["success"]:
                raise _Failed("The plan ran to its end, but the task is not solved.")
        except _Failed as failure:
            self._toolkit.dispatch("finish", status="failure", summary=str(failure))
        else:
            self._toolkit.dispatch("finish", status="success", summary="The plan solved the task.")

    def _follow_steps(self) -> None:
        steps, index, tries = self._plan.steps, 0, 1
        while index < len(steps):
            step = steps[index]
            self._move(step.tool, **self._arguments(step))
            lost = step.holding and self._hand["opening"] < _LOST_GRIP * step.holding
            if lost and not self._hand["success"]:
                if tries == _PICK_TRIES:
                    raise _Failed(f"The grasp failed {tries} times, last at step {index + 1}.")
                index, tries = self._start_over(index), tries + 1
            else:
                # Each object that is let go of as planned leaves the next its own tries.
                if index and steps[index - 1].holding and not step.holding:
                    tries = 1
                index += 1

    def _start_over(self, failed: int) -> int:
        """Clear the view, find the object again, and return the step that begins its approach."""
        steps, index = self._plan.steps, failed
        while index and steps[index - 1].holding:
            index -= 1
        name = next((step.anchor for step in steps[index::-1] if step.anchor), None)
        while index and steps[index - 1].anchor in (name, None) and not steps[index - 1].holding:
            index -= 1
        x, y, z = self._hand["hand_xyz"]
        height = max(z + _BACK_OFF, self._home[2])
        self._move("release")
        self._move("move_to", xyz=[x, y, height])
        self._move("move_to", xyz=[*self._home[:2], height])
        if name:
            self._locate(name)
        return index

    def _arguments(self, step: Step) -> dict[str, Any]:
        if step.anchor is None or step.offset is None:
            return step.arguments
        anchor = self._anchors[step.anchor]
        turn = anchor.turn_since(self._plan.anchors[step.anchor])
        (x, y, z), (dx, dy, dz) = anchor.position, step.offset
        cos, sin = math.cos(turn), math.sin(turn)
        xyz = [x + cos * dx - sin * dy, y + sin * dx + cos * dy, z + dz]
        arguments = {**step.arguments, "xyz": [round(value, 4) for value in xyz]}
        if "target_yaw" in arguments and not turn:
            return arguments
        if abs(math.remainder(step.yaw + turn - self._hand["yaw"], math.tau)) > _YAW_SLACK:
            arguments["target_yaw"] = round(math.remainder(step.yaw + turn, math.tau), 4)
        else:
            arguments.pop("target_yaw", None)
        return arguments

    def _locate(self, name: str) -> None:
        seen = self._call("segment", prompt=name)
        if not seen["found"]:
            raise _Failed(f"The anchor {name} was not found.")
        self._anchors[name] = Anchor.seen(seen)

    def _move(self, tool: str, /, **arguments: Any) -> None:
        self._hand = self._call(tool, **arguments)
        if self._hand.get("stopped_by") == "max_steps" and "xyz" in arguments:
            self._hand = self._call(tool, **arguments)  # It is further than it was when recorded.

    def _call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        data = self._recall(tool, arguments) or self._toolkit.dispatch(tool, **arguments).data
        if "error" in data:
            raise _Failed(f"A step was refused: {data['error']}")
        return data

    def _recall(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """The result that this call had before the fork. One that was refused is made again."""
        free = {"target_yaw": None}  # Whether it is given depends on the hand at the run's start.
        while self._past:
            past = self._past.popleft()
            if past.tool == "finish" or "error" in (data := json.loads(past.text)):
                continue
            if past.tool == tool and (past.arguments or {}) | free == arguments | free:
                return data
            self._past.clear()
        return None
