"""`ArmModel`: an arm's kinematics and collision shapes, as its maker would publish them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats

# The gripper that stands in for an arm without a model, in the end effector's frame.
_PAD_HALF_WIDTH_M = 0.01  # Along x.
_FINGER_THICKNESS_M = 0.012  # Along y.
_FINGERTIP_Z_M = 0.01  # Where the fingers end.
_PALM_FRONT_Z_M = -0.03  # Where they meet the palm.
_PALM_BACK_Z_M = -0.12  # Where the palm meets the wrist.
_PALM_HALF_WIDTH_M = 0.03  # Along x.
_PALM_OVERHANG_M = 0.06  # Along y, beyond each open pad.

# One of each pair of opposite steps from a cube to its 26 neighbours.
_LATTICE = [step for step in itertools.product((1, 0, -1), repeat=3) if step > (0, 0, 0)]
HULL_NORMALS = np.array(sorted(_LATTICE, key=np.count_nonzero), float)
"""The normals of a hull's 13 pairs of faces: the 3 axes, then the diagonals. Shape (13, 3)."""
HULL_NORMALS /= np.linalg.norm(HULL_NORMALS, axis=1, keepdims=True)


def box_corners(low: Sequence[float] | Floats, high: Sequence[float] | Floats) -> Floats:
    """Return the corners of an axis-aligned box, shape (8, 3)."""
    return np.array(list(itertools.product(*zip(low, high, strict=True))), float)


class Chain(NamedTuple):
    """A serial chain of n joints. It is a named tuple so that numba can read it.

    Attributes:
        origins: With every joint at 0, the pose of the first joint in the world, of each later one
            in the frame of the one before, and last of the end effector. Shape (n + 1, 4, 4).
        axes: Each joint's unit axis in its own frame. Shape (n, 3).
        slides: Whether each joint slides. The others rotate. Shape (n,).
        limits: Each joint's lowest and highest position. Shape (n, 2).
        home: The posture toward which the controller pulls a redundant arm. Shape (n,).
        mobility: The inverse of the mass matrix at home, to any scale. The controller moves light
            joints most. Shape (n, n).
    """

    origins: Floats
    axes: Floats
    slides: NDArray[np.bool_]
    limits: Floats
    home: Floats
    mobility: Floats


@dataclass(frozen=True, eq=False)
class Hull:
    """A convex shape that moves with the arm, as its extent along each of `HULL_NORMALS`.

    Attributes:
        name: What to call it in a message, such as "palm".
        link: The joint in whose frame it is given, from 0. -1 is the end effector's frame.
        low: Its least extent along each normal, in metres. Shape (13,).
        high: Its greatest extent.
        corners: The points at which it has those extents. Shape (26, 3).
        finger: For a part of a finger, 1 or -1: the way along y in which it opens. It is given as
            it is when the pads touch. 0 for any other part.
    """

    name: str
    link: int
    low: Floats
    high: Floats
    corners: Floats
    finger: int = 0

    @classmethod
    def around(cls, name: str, points: Floats, link: int = -1, finger: int = 0) -> Self:
        """Return the hull of some points, shape (n, 3)."""
        extents = points @ HULL_NORMALS.T
        corners = points[[*extents.argmin(axis=0), *extents.argmax(axis=0)]]
        return cls(name, link, extents.min(axis=0), extents.max(axis=0), corners, finger)

    def distances(self, points: Floats) -> Floats:
        """Return about how far each point is outside the hull. It is negative inside."""
        extents = points @ HULL_NORMALS.T
        return np.asarray(np.maximum(self.low - extents, extents - self.high).max(axis=-1))


@dataclass(frozen=True, eq=False)
class ArmModel:
    """What an arm knows of its own body. Lengths are in metres, in the end effector's frame.

    Attributes:
        chain: Its joints. None for a gripper that can take any pose within the workspace.
        hulls: The collision shapes of its moving links and its gripper.
        pad_half_width: Half the width of a finger's pad, along x.
        fingertip_z: How far the fingertips reach beyond the end effector's position.
        palm_z: Where the palm begins, between the fingers. It is negative.
        gap_when_shut: The distance between the pads' faces when `opening` is 0.
        elbow: The index of the elbow joint, if there is one. Its limits must keep it bent.
    """

    chain: Chain | None
    hulls: tuple[Hull, ...]
    pad_half_width: float
    fingertip_z: float
    palm_z: float
    gap_when_shut: float = 0.0
    elbow: int | None = None

    @classmethod
    def floating_gripper(cls, max_opening: float) -> Self:
        """Return the model that stands in for an arm that gives none: a Panda's hand, to scale."""
        finger = box_corners(
            (-_PAD_HALF_WIDTH_M, 0, _PALM_FRONT_Z_M),
            (_PAD_HALF_WIDTH_M, _FINGER_THICKNESS_M, _FINGERTIP_Z_M),
        )
        half_length = max_opening / 2 + _PALM_OVERHANG_M
        palm = box_corners(
            (-_PALM_HALF_WIDTH_M, -half_length, _PALM_BACK_Z_M),
            (_PALM_HALF_WIDTH_M, half_length, _PALM_FRONT_Z_M),
        )
        fingers = (Hull.around("finger", finger * [1, side, 1], finger=side) for side in (1, -1))
        hulls = (Hull.around("palm", palm), *fingers)
        return cls(None, hulls, _PAD_HALF_WIDTH_M, _FINGERTIP_Z_M, _PALM_FRONT_Z_M)


@runtime_checkable
class KnowsItsBody(Protocol):
    """An arm that gives its model and its joint positions.

    Without this, the pointing tools keep only the gripper clear of things, and know no limit of
    reach but the workspace.
    """

    @property
    def model(self) -> ArmModel:
        """The arm's kinematics and collision shapes."""

    def joint_positions(self) -> Floats:
        """Return the present position of each joint of `model.chain`. Shape (n,)."""
