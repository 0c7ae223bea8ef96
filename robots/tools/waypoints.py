"""Approximate a recorded end-effector path by a few calls of the motion tools."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rpent_nb.robots.arm.end_effector import EndEffectorState, rotation_vector
from rpent_nb.robots.tools.base import ArmTools
from rpent_nb.tools.definition import ToolOutput, tool_method

_MAX_DEVIATION_M = 0.008  # How far the path may deviate from the straight segments that replace it.
_METRES_PER_RADIAN = 0.08  # The weight of rotation against translation in that deviation.
_TOL_M = 0.004  # The tolerance of each generated move. Shorter segments are dropped.
_GRIP_STEPS = 12  # The control steps given to each generated gripper command.


class Move(ToolOutput):
    """One generated call: a motion tool's name and its arguments."""

    tool: str
    arguments: dict[str, Any]


class Moves(ToolOutput):
    """The output of `retrace`: the calls that reproduce a motion, in order."""

    calls: list[Move]


class WaypointTools(ArmTools):
    """The `retrace` tool, which turns a recorded motion into waypoints for a plan."""

    @tool_method(listed=False)
    def retrace(self, step: Annotated[int, Field(ge=1)]) -> Moves:
        """Give calls of move_pose and set_gripper that take the hand the way that a call did.

        Args:
            step: The call's number in the trace.
        """
        samples = [
            self.selected_arm.end_effector(state) for state in self.context.episode.states_of(step)
        ]
        return Moves(calls=list(_moves(samples)))


def _moves(samples: Sequence[EndEffectorState]) -> Iterator[Move]:
    """Split a path where the gripper command changes, and yield the calls for each part."""
    previous = samples[0]
    for grip, group in itertools.groupby(samples[1:], lambda sample: float(np.sign(sample.grip))):
        path = [previous, *group]
        if grip != np.sign(previous.grip):
            yield Move(tool="set_gripper", arguments={"gripper": grip, "steps": _GRIP_STEPS})
        for sample in _waypoints(path):
            angles = {f"target_{name}": round(a, 3) for name, a in sample.angles._asdict().items()}
            target = {"xyz": sample.position.round(4).tolist(), "tol": _TOL_M}
            yield Move(tool="move_pose", arguments=target | angles)
        previous = path[-1]


def _waypoints(path: Sequence[EndEffectorState]) -> list[EndEffectorState]:
    """Simplify a path with the Douglas-Peucker algorithm, and return each segment's end."""
    start = path[0]
    rotations = [
        _METRES_PER_RADIAN * rotation_vector(sample.rotation @ start.rotation.T) for sample in path
    ]
    poses = np.hstack([[sample.position - start.position for sample in path], rotations])
    end = poses[-1]
    fractions = (poses @ end / max(end @ end, 1e-12)).clip(0, 1)
    deviations = np.linalg.norm(poses - fractions[:, None] * end, axis=1)
    if deviations[worst := int(deviations.argmax())] > _MAX_DEVIATION_M:
        return _waypoints(path[: worst + 1]) + _waypoints(path[worst:])
    return [path[-1]] if np.linalg.norm(end) > _TOL_M else []
