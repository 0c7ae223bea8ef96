"""The base class and argument types of the arm tools. Importing this loads no simulator."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field, model_validator

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import Angles, EndEffectorState
from rpent_nb.robots.arm.interface import ArmInterface, ArmSpec, HasArms
from rpent_nb.tools.context import ToolContext
from rpent_nb.tools.definition import Number, ToolGroup, ToolOutput

CameraName = Literal["agentview", "wrist"]
"""The type of a `camera` argument. `adapt_tools` replaces its choices with a robot's own."""
DEFAULT_CAMERAS: tuple[str, ...] = get_args(CameraName)

Step = Annotated[int, Field(ge=-1)]
"""A point in the episode, as a number of calls: 0 is the start, and -1 is now."""
Pair = Annotated[list[int], Field(min_length=2, max_length=2)]
"""Two pixel coordinates: a row and a column, or the ends of a range."""
Xyz = Annotated[list[float], Field(min_length=3, max_length=3)]
"""A position in world metres."""
Angle = Annotated[float, Field(ge=-6.3, le=6.3)]
"""An angle in radians, up to one revolution either way."""

UPRIGHT_TILT_RAD = 0.1
"""Fingers that are tilted less than this count as pointing down."""


def simulator_of(context: ToolContext) -> Any:
    """Return the object that `Robot.load` created for the episode that a call runs on."""
    return context.episode.simulator


def within_workspace(spec: ArmSpec, xyz: list[float], name: str) -> Floats:
    """Return the target in the argument `name` as an array, if an arm's workspace contains it.

    Raises:
        ToolError: If it is outside `ArmSpec.target_bounds()`.
    """
    box = dict(zip("xyz", spec.target_bounds(), strict=True))
    if not all(low <= v <= high for v, (low, high) in zip(xyz, box.values(), strict=True)):
        limits = ", ".join(f"{axis} {low:.2f} to {high:.2f}" for axis, (low, high) in box.items())
        raise ToolError(f"{name}={xyz} is far outside the workspace: {limits}, in metres.")
    return np.array(xyz)


def arm_reading(end_effector: EndEffectorState) -> dict[str, Any]:
    """Return the fields of `HandReading` for an end effector."""
    if end_effector.grip > 0:
        command = "close"
    elif end_effector.grip < 0:
        command = "open"
    else:
        command = "hold"
    return {
        "hand_xyz": end_effector.position.tolist(),
        **end_effector.angles._asdict(),
        "gripper": command,
        "opening": end_effector.opening,
    }


class _OneOfSeveralArms:
    """An `ArmInterface` whose actions also hold the other arms still, with their grip kept."""

    def __init__(self, arms: Sequence[ArmInterface], index: int) -> None:
        self._arms = arms
        self._index = index
        self.spec = arms[index].spec
        # An arm that is only told not to move sinks under what it holds, so each is led back here.
        self._held_at = [arm.end_effector().position.copy() for arm in arms]

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        return self._arms[self._index].end_effector(state)

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        parts = []
        for index, arm in enumerate(self._arms):
            if index == self._index:
                parts.append(arm.action(dpos, drot, grip))
            else:
                now = arm.end_effector()
                back = (self._held_at[index] - now.position) / arm.spec.translation_scale
                parts.append(arm.action(back.clip(-1, 1), np.zeros(3), now.grip))
        return np.concatenate(parts)


@functools.cache
def _forwarding_class(members: tuple[str, ...]) -> type[_OneOfSeveralArms]:
    """Return a `_OneOfSeveralArms` that passes these members on to its arm.

    They are properties, because `isinstance` with a protocol does not consult `__getattr__`.
    """

    def forward(name: str) -> property:
        return property(lambda self: getattr(self._arms[self._index], name))

    forwarded = {name: forward(name) for name in members}
    return type(_OneOfSeveralArms.__name__, (_OneOfSeveralArms,), forwarded)


def _select_arm(arms: Sequence[ArmInterface], index: int) -> ArmInterface:
    """Return one of several arms, with all its optional capabilities."""
    wrapped = {"spec", *vars(_OneOfSeveralArms)}
    members = (name for name in dir(arms[index]) if name[0] != "_" and name not in wrapped)
    return _forwarding_class(tuple(members))(arms, index)


class OneArmOutput(ToolOutput):
    """The output of a tool that concerns one arm. With several, such a tool takes an `arm`."""


class HandReading(ToolOutput):
    """An end effector's state, as tools report it. `arm_reading` gives these fields.

    Attributes:
        hand_xyz: The point between the fingertips, in world metres.
        yaw: The rotation about the world's z axis, in radians.
        pitch: The rotation about the world's x axis, in radians.
        roll: The rotation about the world's y axis, in radians.
        gripper: The last gripper command.
        opening: The gap between the fingers, in metres.
    """

    hand_xyz: list[Number]
    yaw: Number
    pitch: Number
    roll: Number
    gripper: Literal["open", "close", "hold"]
    opening: Number


class ArmStatus(HandReading, OneArmOutput):
    """A tool output with the fields of `HandReading`, and the task's success flag.

    Subclass it for a tool that moves the arm, and fill the fields from `ArmTools.hand_state()`.

    Attributes:
        success: Whether the task has been solved by this point of the episode.
    """

    success: bool


class TiltedArmStatus(ArmStatus):
    """An `ArmStatus` that gives a tilted gripper's orientation in the skills' angles too.

    Attributes:
        heading: The direction toward which the fingers are tilted, in radians from +x toward +y.
        tilt: Their angle from straight down, in radians. Unless they are given, both follow from
            the other angles, and are None while the fingers point down.
    """

    heading: Number | None = None
    tilt: Number | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_heading_and_tilt(cls, fields: dict[str, Any]) -> dict[str, Any]:
        heading, tilt = Angles(*(fields[name] for name in Angles._fields)).heading_and_tilt()
        return fields if tilt < UPRIGHT_TILT_RAD else {"heading": heading, "tilt": tilt} | fields


class ArmTools(ToolGroup):
    """The base class of tool groups that work on an environment with arms.

    Mark each tool with `@tool_method`. It reads the arm with `self.selected_arm.end_effector()`,
    and moves it with `self.context.step(self.selected_arm.action(dpos, drot, grip))`.

    Attributes:
        arm_name: The value of the call's `arm` argument. None means the first arm.
    """

    arm_name: str | None = None

    @property
    def simulator(self) -> Any:
        """The object that `Robot.load` returned. To work on any robot, use `selected_arm`."""
        return simulator_of(self.context)

    @functools.cached_property
    def selected_arm(self) -> ArmInterface:
        """The arm that this call controls. Its `action` gives a full action for `context.step`."""
        env: HasArms = self.simulator
        names = self.context.episode.spec.arms
        if len(names) == 1:
            return env.arm(names[0])
        index = names.index(self.arm_name) if self.arm_name else 0
        return _select_arm([env.arm(name) for name in names], index)

    def state(self, step: int) -> Floats:
        """Return the recorded state vector that a tool's `step` argument refers to.

        Args:
            step: A number of calls. 0 is the start of the episode, and -1 is now.
        """
        return self.context.episode.state(step)

    def position(self, xyz: list[float], name: str = "xyz") -> Floats:
        """Check that a target is within the workspace, and return it as an array of shape (3,).

        Args:
            xyz: The target, in world metres.
            name: The argument's name, for the error message.

        Raises:
            ToolError: If the target is outside `ArmSpec.target_bounds()`.
        """
        return within_workspace(self.selected_arm.spec, xyz, name)

    def hand_state(self, step: int = -1) -> dict[str, Any]:
        """Return the fields of `ArmStatus`, as keywords for a tool's output.

        Args:
            step: Read the state after this many calls. -1 is now.
        """
        end_effector = self.selected_arm.end_effector(None if step == -1 else self.state(step))
        is_solved = self.context.episode.progress(step)[1] is not None
        return {**arm_reading(end_effector), "success": is_solved}
