"""The drawers, doors and knobs of a MuJoCo scene: what each is, and what it encloses."""

import functools
import itertools
from collections.abc import Sequence

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.privileged.oracle.situation import JointMove, JointTool
from rpent_nb.robots.privileged.oracle.targets import BodyTarget, FrontTarget, PixelTarget

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_KNOB_RADIUS_M = 0.1  # A hinged part that reaches no farther from its axis is a knob.
_OPEN_SHARE = 0.6  # Of the travel. LIBERO starts an open microwave at 0.62 of it, or more.
_SHUT_SHARE = 0.15  # Of the travel. A drawer that is out by less covers nothing.


def solid_geoms(model: mujoco.MjModel, bodies: Sequence[int]) -> list[int]:
    """Return the ids of some bodies' collision geoms, or of all their geoms if they have none."""
    own = np.isin(model.geom_bodyid, bodies)
    solid = own & (model.geom_group == 0)
    return np.flatnonzero(solid if solid.any() else own).tolist()


def box_corners(model: mujoco.MjModel, data: mujoco.MjData, bodies: Sequence[int]) -> Floats:
    """Return the world corners of the box around each of `solid_geoms`. Shape (geoms, 8, 3)."""
    geoms = solid_geoms(model, bodies)
    boxes = model.geom_aabb[geoms]
    local = boxes[:, None, :3] + _CORNERS * boxes[:, None, 3:]
    axes = data.geom_xmat[geoms].reshape(-1, 3, 3)
    return data.geom_xpos[geoms, None] + local @ axes.transpose(0, 2, 1)


def encloses(
    model: mujoco.MjModel, data: mujoco.MjData, bodies: Sequence[int], point: Floats, inset: float
) -> bool:
    """Return whether a point is `inset` metres inside the bodies' box, in the first one's frame."""
    axes = data.xmat[bodies[0]].reshape(3, 3)
    corners = (box_corners(model, data, bodies).reshape(-1, 3) - point) @ axes
    return bool((corners.min(axis=0) < -inset).all() and (corners.max(axis=0) > inset).all())


class Mechanism:
    """A part on one slide or hinge joint, in one state. It is shut, or off, at position zero.

    Attributes:
        name: The part's name.
        bodies: Its bodies, with the jointed one first.
        qpos: The joint's address in `data.qpos`.
        fully_open: The end of the joint's range that is farther from zero, in metres or radians.
        is_slide: Whether the joint is a slide.
    """

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, name: str, bodies: Sequence[int]
    ) -> None:
        self.name = name
        self.bodies = bodies
        self._model = model
        self._data = data
        joint = model.body_jntadr[bodies[0]]
        self.qpos = int(model.jnt_qposadr[joint])
        self.fully_open = float(max(model.jnt_range[joint], key=abs)) or 1.0
        self.is_slide = bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE)
        self._axis = data.xaxis[joint] * np.sign(self.fully_open)
        self._anchor = data.xanchor[joint]
        self._corners = box_corners(model, data, bodies)

    @property
    def centre(self) -> Floats:
        """The middle of the part's bounding box, in world metres. Shape (3,)."""
        return (self._corners.min(axis=(0, 1)) + self._corners.max(axis=(0, 1))) / 2

    @property
    def is_knob(self) -> bool:
        """Whether it is turned, and not pulled or pushed."""
        radii = np.linalg.norm(np.cross(self._corners - self._anchor, self._axis), axis=2)
        return not self.is_slide and bool(radii.max() < _KNOB_RADIUS_M)

    @property
    def is_open(self) -> bool:
        """Whether it is open far enough to reach past."""
        return bool(self._data.qpos[self.qpos] / self.fully_open >= _OPEN_SHARE)

    @property
    def is_shut(self) -> bool:
        """Whether it is shut, or nearly."""
        return bool(self._data.qpos[self.qpos] / self.fully_open <= _SHUT_SHARE)

    def move(self, *, opening: bool) -> JointMove:
        """Return the move that opens it or turns it on, or with `opening` false, the opposite."""
        tool: JointTool
        if self.is_knob:
            tool = "turn_on" if opening else "turn_off"
        else:
            tool = "pull_open" if opening else "push_shut"
        return JointMove(tool, self.name, self._target)

    def predicate(self, *, opening: bool) -> str:
        """Return the word for that move's result in a goal, such as "Open" or "Turnoff"."""
        if self.is_knob:
            return "Turnon" if opening else "Turnoff"
        return "Open" if opening else "Close"

    @functools.cached_property
    def _target(self) -> PixelTarget:
        if self.is_knob:
            return BodyTarget(self.bodies, self.centre)
        if latch := [body for body in self.bodies[1:] if self._model.body_jntnum[body]]:
            return BodyTarget(latch, box_corners(self._model, self._data, latch).mean(axis=(0, 1)))
        outward = self._axis if self.is_slide else np.cross(self._axis, self.centre - self._anchor)
        outward = outward / np.linalg.norm(outward)
        # Corners 4, 2 and 1 are each one edge away from corner 0.
        edges = self._corners[:, [4, 2, 1]] - self._corners[:, :1]
        faces = np.cross(edges[:, [1, 2, 0]], edges[:, [2, 0, 1]])  # Their lengths are their areas.
        facing = abs(faces @ outward)
        centres = self._corners.mean(axis=1)
        if self.is_slide:  # A drawer's back is as large as its front.
            facing[(centres - self.centre) @ outward < 0] = 0
        panel, side = np.unravel_index(facing.argmax(), facing.shape)
        normal = faces[panel, side] * np.sign(faces[panel, side] @ outward)
        normal = normal / np.linalg.norm(normal)
        face = centres[panel] + normal * np.linalg.norm(edges[panel, side]) / 2
        return FrontTarget(self.bodies, face, normal)
