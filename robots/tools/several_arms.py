"""The tool that moves several arms at once, such as two that carry one object."""

import functools
import inspect
import math
import re
from collections.abc import Mapping
from typing import Any

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M, Angles
from rpent_nb.robots.arm.interface import ArmInterface, HasArms
from rpent_nb.robots.tools.base import (
    Angle,
    ArmTools,
    HandReading,
    Xyz,
    arm_reading,
    within_workspace,
)
from rpent_nb.robots.tools.cartesian_servo import ArmGoal, Stop, Target, servo_together
from rpent_nb.robots.tools.motion import (
    ROTATION_RAD_PER_STEP,
    STEP_CLIP_M,
    TOL_M,
    Grip,
    Length,
    SmallAngle,
    Steps,
)
from rpent_nb.robots.tools.stall import describe_contacts, describe_limits, explain_stall
from rpent_nb.tools.definition import Number, ToolGroup, ToolOutput, tool_method

# The control steps in which fingers close firmly, or open fully. An environment whose fingers are
# quicker or slower states its own `grip_steps`.
_GRIP_STEPS = 12
# The arguments that each arm gets, after its name: their types and descriptions.
_PER_ARM: Mapping[str, tuple[Any, str]] = {
    "xyz": (Xyz, "The {} hand's target in metres, world frame."),
    "gripper": (Grip, "-1 opens the {} fingers, +1 closes them, during the move."),
    "yaw": (Angle, "The {} hand's turn about its fingers' direction. At 0 they close along y."),
    "pitch": (Angle, "The {} hand's tilt about the world's x axis. 1.57 points toward +y."),
    "roll": (Angle, "The {} hand's tilt about the world's y axis. -1.57 points toward +x."),
}


class ArmReading(HandReading):
    """One arm after a motion of several: its hand's state, and how far that is from its target.

    Attributes:
        error_m: The remaining distance to its target.
        error_rad: The remaining rotation, if its target has an orientation.
    """

    error_m: Number
    error_rad: Number | None = None


class ArmsMotion(ToolOutput):
    """The output of `move_arms`.

    Attributes:
        arrived: Whether every arm reached its target.
        stopped_by: Why the motion ended early, if it did.
        problem: What stopped each arm that stalled, or the limit that one out of steps is at.
        steps: The number of control steps taken.
        arms: Each arm's state, by name.
        success: Whether the task has been solved by this point of the episode.
    """

    arrived: bool
    stopped_by: Stop | None = None
    problem: str | None = None
    steps: int
    arms: dict[str, ArmReading]
    success: bool

    def pictured_step(self) -> int:
        return -1

    def summary_line(self) -> str:
        return "" if self.arrived else f"did not arrive ({self.stopped_by})"


class SeveralArmTools(ArmTools):
    """The base class of the group that `several_arm_tools` makes for a robot's arms."""

    def move_arms(
        self,
        tol: Length = TOL_M,
        ori_tol: SmallAngle = 0.05,
        step_clip: Length = STEP_CLIP_M,
        max_steps: Steps = 150,
        **targets: Any,
    ) -> ArmsMotion:
        """Move the hands at once along straight lines, avoiding nothing, not even each other.

        They keep pace and arrive together, so they can carry one object. If one is blocked, all
        stop. Whatever is left out stays as it is. With only grippers given, the hands hold still
        while the fingers move.

        Args:
            tol: How close each position must come, in metres.
            ori_tol: How close each orientation must come, in radians.
            step_clip: Sets speed and force: 0.01 is gentle, 0.05 is the most.
            max_steps: The most control steps.
        """
        env: HasArms = self.simulator
        episode = self.context.episode
        if all(value is None for value in targets.values()):
            names = (argument_name(arm, what) for what in _PER_ARM for arm in episode.spec.arms)
            raise ToolError(f"Give at least one of: {', '.join(names)}.")
        goals = {
            name: _goal(env.arm(name), name, targets, tol, ori_tol, step_clip)
            for name in episode.spec.arms
        }
        before = {name: goal.arm.end_effector() for name, goal in goals.items()}
        regrips = any(goal.grip != before[name].grip for name, goal in goals.items())
        first_step = episode.steps
        min_steps = getattr(env, "grip_steps", _GRIP_STEPS) if regrips else 0
        stop = servo_together(self.context, list(goals.values()), max_steps, min_steps)
        problems = [
            f"The {name} arm: {problem}"
            for name, goal in goals.items()
            if (problem := _problem(goal, stop, was_shut=before[name].opening <= EMPTY_OPENING_M))
        ]
        if stop == "stalled" and not problems:
            name = max(goals, key=lambda name: _share_left(goals[name], before[name].position))
            goal = goals[name]
            problems = [f"The {name} arm: {explain_stall(goal.arm, goal.errors()[0])}"]
        return ArmsMotion(
            arrived=stop == "arrived",
            stopped_by=None if stop == "arrived" else stop,
            problem=" ".join(problems) or None,
            steps=episode.steps - first_step,
            arms={name: _reading(goal) for name, goal in goals.items()},
            success=episode.success,
        )


def argument_name(arm: str, quantity: str) -> str:
    """Return the name under which `move_arms` takes a quantity for an arm, such as `left_xyz`."""
    return re.sub(r"\W|^(?=\d)", "_", f"{arm}_{quantity}")


@functools.cache  # A robot is asked for its tools on every call, and building schemas is slow.
def several_arm_tools(arms: tuple[str, ...]) -> type[ToolGroup]:
    """Return a group with the tool `move_arms`, which has arguments for each of these arms."""
    template = SeveralArmTools.move_arms
    own, *shared, _ = inspect.signature(template).parameters.values()
    per_arm, lines = [], []
    for quantity, (kind, text) in _PER_ARM.items():
        for arm in arms:
            name = argument_name(arm, quantity)
            per_arm.append(inspect.Parameter(name, own.kind, default=None, annotation=kind | None))
            lines.append(f"    {name}: {text.format(arm)}\n")

    @functools.wraps(template)
    def move_arms(self: SeveralArmTools, **arguments: Any) -> ArmsMotion:
        return self.move_arms(**arguments)

    parameters = [*per_arm, *shared]
    vars(move_arms)["__signature__"] = inspect.Signature([own, *parameters])
    move_arms.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": ArmsMotion}
    doc = inspect.getdoc(template) or ""
    move_arms.__doc__ = doc.replace("Args:\n", "Args:\n" + "".join(lines))
    members = {"tools": {"move_arms": vars(tool_method(move_arms))["tool"]}, "__module__": __name__}
    return type(SeveralArmTools.__name__, (SeveralArmTools,), members)


def _goal(
    arm: ArmInterface,
    name: str,
    targets: Mapping[str, Any],
    tol: float,
    ori_tol: float,
    step_clip: float,
) -> ArmGoal:
    """Return one arm's part of a call's arguments, with its present state for what is left out."""
    given = {
        quantity: value
        for quantity in _PER_ARM
        if (value := targets.get(argument_name(name, quantity))) is not None
    }
    now = arm.end_effector()
    position, rotation = now.position, None
    if "xyz" in given:
        position = within_workspace(arm.spec, given["xyz"], argument_name(name, "xyz"))
    if angles := {angle: given[angle] for angle in Angles._fields if angle in given}:
        rotation = now.angles._replace(**angles).matrix()
    scale = arm.spec.translation_scale
    target = Target(position, rotation, tol, ori_tol, step_clip, scale, ROTATION_RAD_PER_STEP)
    return ArmGoal(arm, target, given.get("gripper", now.grip))


def _problem(goal: ArmGoal, stop: Stop, *, was_shut: bool) -> str | None:
    """Say what an arm's own sensors show to be holding it up. One that only waited shows none."""
    errors = goal.errors()
    if stop not in ("stalled", "max_steps") or goal.target.reached(errors):
        return None
    found = [describe_limits(goal.arm)]
    if stop == "stalled":
        found.insert(0, describe_contacts(goal.arm, errors[0], empty=was_shut))
    return " ".join(filter(None, found)) or None


def _share_left(goal: ArmGoal, start: Floats) -> float:
    """Return the share of its way that an arm has yet to go. It is -1 once it has arrived."""
    if goal.target.reached(errors := goal.errors()):
        return -1.0
    return math.hypot(*errors[0]) / max(math.dist(start, goal.target.position), goal.target.tol)


def _reading(goal: ArmGoal) -> ArmReading:
    offset, rotation = goal.errors()
    return ArmReading(
        **arm_reading(goal.arm.end_effector()),
        error_m=math.hypot(*offset),
        error_rad=None if goal.target.rotation is None else math.hypot(*rotation),
    )
