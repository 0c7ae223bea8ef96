"""What the tools of any arm share. Importing this loads no simulator."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmInterface, HasArms
from rpent_nb.tools.context import ToolContext
from rpent_nb.tools.definition import Number, ToolGroup, ToolOutput

CameraName = Literal["agentview", "wrist"]
"""The type of a `camera` argument. `adapt_tools` replaces its choices with a robot's own."""
DEFAULT_CAMERAS: tuple[str, ...] = get_args(CameraName)

Step = Annotated[int, Field(ge=-1)]
Pair = Annotated[list[int], Field(min_length=2, max_length=2)]
Xyz = Annotated[list[float], Field(min_length=3, max_length=3)]
Angle = Annotated[float, Field(ge=-6.3, le=6.3)]


def simulator_of(context: ToolContext) -> Any:
    """Return what `Robot.load` gave for the episode that a call runs on."""
    return context.episode.simulator


class _OneOfSeveralArms:
    """An arm whose actions are the whole robot's: the others hold still and keep their grip."""

    def __init__(self, arms: Sequence[ArmInterface], index: int) -> None:
        self._arms = arms
        self._index = index
        self.spec = arms[index].spec

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        return self._arms[self._index].end_effector(state)

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        parts = []
        for index, arm in enumerate(self._arms):
            if index == self._index:
                parts.append(arm.action(dpos, drot, grip))
            else:
                parts.append(arm.action(np.zeros(3), np.zeros(3), arm.end_effector().grip))
        return np.concatenate(parts)


class ArmStatus(ToolOutput):
    """The robot's own readings, and the simulator's verdict."""

    hand_xyz: list[Number]
    yaw: Number
    pitch: Number
    roll: Number
    gripper: Literal["open", "close", "hold"]
    opening: Number
    success: bool


class ArmTools(ToolGroup):
    """The base class of tools that work on an environment with arms.

    Attributes:
        arm_name: The arm that the call's `arm` argument names. None means the first.
    """

    arm_name: str | None = None

    @property
    def simulator(self) -> Any:
        """What `Robot.load` returned. A tool that works on any robot uses `arm` instead."""
        return simulator_of(self.context)

    @functools.cached_property
    def arm(self) -> ArmInterface:
        """The arm that this call works with. Its `action` is a whole one, for `context.step`."""
        env: HasArms = self.simulator
        names = self.context.episode.spec.arms
        if len(names) == 1:
            return env.arm(names[0])
        index = names.index(self.arm_name) if self.arm_name else 0
        return _OneOfSeveralArms([env.arm(name) for name in names], index)

    def state(self, step: int) -> Floats:
        """The snapshot that a tool's `step` argument names."""
        return self.context.episode.state(step)

    def position(self, xyz: list[float], name: str = "xyz") -> Floats:
        """A target as an array. One that is far out of reach is refused."""
        box = dict(zip("xyz", self.arm.spec.target_bounds(), strict=True))
        if not all(low <= v <= high for v, (low, high) in zip(xyz, box.values(), strict=True)):
            limits = ", ".join(
                f"{axis} {low:.2f} to {high:.2f}" for axis, (low, high) in box.items()
            )
            raise ToolError(f"{name}={xyz} is far outside the workspace: {limits}, in metres.")
        return np.array(xyz)

    def hand_state(self, step: int = -1) -> dict[str, Any]:
        """The fields of `ArmStatus`."""
        hand = self.arm.end_effector(None if step == -1 else self.state(step))
        return {
            "hand_xyz": hand.position.tolist(),
            **hand.angles._asdict(),
            "gripper": "close" if hand.grip > 0 else "open" if hand.grip < 0 else "hold",
            "opening": hand.opening,
            "success": self.context.episode.progress(step)[1] is not None,
        }
