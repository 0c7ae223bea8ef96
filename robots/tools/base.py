"""What the tools of any arm share. Importing this loads no simulator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.tools.context import ToolContext
from rpent_nb.tools.definition import Number, ToolGroup, ToolOutput

if TYPE_CHECKING:
    from rpent_nb.robots.mujoco_sim.scene import Scene
    from rpent_nb.robots.mujoco_sim.simulator import MujocoArmSimulator

CameraName = Literal["agentview", "wrist"]
Step = Annotated[int, Field(ge=-1)]
Pair = Annotated[list[int], Field(min_length=2, max_length=2)]
Xyz = Annotated[list[float], Field(min_length=3, max_length=3)]
Angle = Annotated[float, Field(ge=-6.3, le=6.3)]


def simulator_of(context: ToolContext) -> MujocoArmSimulator:
    """The simulator that a call runs on."""
    return cast("MujocoArmSimulator", context.episode.simulator)


def workspace(scene: Scene) -> dict[str, tuple[float, float]]:
    """The box in which targets are accepted. It is well beyond reach: it only stops blunders."""
    x, y, z = scene.base[0], scene.base[1], scene.surface_z
    return {"x": (x - 1.0, x + 1.4), "y": (y - 1.2, y + 1.2), "z": (z - 0.25, z + 1.4)}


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
    """Tools that work on an `MujocoArmSimulator`."""

    @property
    def simulator(self) -> MujocoArmSimulator:
        return simulator_of(self.context)

    def state(self, step: int) -> Floats:
        """The snapshot that a tool's `step` argument names."""
        return self.context.episode.state(step)

    def position(self, xyz: list[float], name: str = "xyz") -> Floats:
        """A target as an array. One that is far out of reach is refused."""
        box = workspace(self.simulator.scene)
        if not all(low <= v <= high for v, (low, high) in zip(xyz, box.values(), strict=True)):
            limits = ", ".join(
                f"{axis} {low:.2f} to {high:.2f}" for axis, (low, high) in box.items()
            )
            raise ToolError(f"{name}={xyz} is far outside the workspace: {limits}, in metres.")
        return np.array(xyz)

    def hand_state(self, step: int = -1) -> dict[str, Any]:
        """The fields of `ArmStatus`."""
        hand = self.simulator.hand(None if step == -1 else self.state(step))
        return {
            "hand_xyz": hand.position.tolist(),
            **hand.angles._asdict(),
            "gripper": "close" if hand.grip > 0 else "open" if hand.grip < 0 else "hold",
            "opening": hand.opening,
            "success": self.context.episode.progress(step)[1] is not None,
        }
