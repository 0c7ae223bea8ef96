"""Sum up any motion of the hand as a few calls of the motion tools."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rpent_nb.robots.arm.end_effector import EndEffectorState, rotation_vector
from rpent_nb.robots.tools.base import ArmTools
from rpent_nb.tools.definition import ToolOutput, tool_method

_STRAY, _METRES_PER_RADIAN = 0.008, 0.08
"""How far the path may be from the straight lines that stand for it."""
_TOL, _GRIP_STEPS = 0.004, 12


class Move(ToolOutput):
    tool: str
    arguments: dict[str, Any]


class Moves(ToolOutput):
    calls: list[Move]


class WaypointTools(ArmTools):
    @tool_method(listed=False)
    def retrace(self, step: Annotated[int, Field(ge=1)]) -> Moves:
        """Give calls of move_pose and set_gripper that take the hand the way that a call did.

        Args:
            step: The call's number in the trace.
        """
        hands = [self.arm.end_effector(state) for state in self.context.episode.states_of(step)]
        return Moves(calls=list(_moves(hands)))


def _moves(hands: Sequence[EndEffectorState]) -> Iterator[Move]:
    before = hands[0]
    for grip, group in itertools.groupby(hands[1:], lambda hand: float(np.sign(hand.grip))):
        path = [before, *group]
        if grip != np.sign(before.grip):
            yield Move(tool="set_gripper", arguments={"gripper": grip, "steps": _GRIP_STEPS})
        for hand in _corners(path):
            angles = {f"target_{name}": round(a, 3) for name, a in hand.angles._asdict().items()}
            place = {"xyz": hand.position.round(4).tolist(), "tol": _TOL}
            yield Move(tool="move_pose", arguments=place | angles)
        before = path[-1]


def _corners(path: Sequence[EndEffectorState]) -> list[EndEffectorState]:
    """The ends of straight lines that stay close to a path: the Douglas-Peucker algorithm."""
    start = path[0]
    turns = [_METRES_PER_RADIAN * rotation_vector(h.rotation @ start.rotation.T) for h in path]
    poses = np.hstack([[hand.position - start.position for hand in path], turns])
    end = poses[-1]
    shares = (poses @ end / max(end @ end, 1e-12)).clip(0, 1)
    strays = np.linalg.norm(poses - shares[:, None] * end, axis=1)
    if strays[worst := int(strays.argmax())] > _STRAY:
        return _corners(path[: worst + 1]) + _corners(path[worst:])
    return [path[-1]] if np.linalg.norm(end) > _TOL else []
