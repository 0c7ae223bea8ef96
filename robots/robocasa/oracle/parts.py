"""A drawer or door of a kitchen: how it moves, and where the hand can take it or push it."""

import itertools
import math
from collections.abc import Iterator

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.poses import (
    HALF_TURN,
    backed_off,
    pose_of,
    principal_axes,
    rotation_about,
    unit,
)
from rpent_nb.robots.privileged.oracle.mechanisms import solid_geoms
from rpent_nb.robots.robocasa.env import KitchenEnv
from rpent_nb.robots.robocasa.oracle.rehearsal import Rehearsal
from rpent_nb.robots.robocasa.oracle.routes import Choice

MAX_GRASP_SLANT_RAD = 0.55
"""The most by which fingers on a handle are turned from square to the panel, about the bar."""
MAX_PUSH_SLANT_RAD = 1.0
"""The same for fingers that push."""

_PIVOTS_RAD = (0, -0.3, 0.3, -MAX_GRASP_SLANT_RAD, MAX_GRASP_SLANT_RAD)  # About a bar.
_SKEWS_RAD = (0, -0.4, 0.4)  # Along it.
_PUSH_SLANTS_RAD = (0.3, 0.65, 0.95)  # Toward the hinge.
_COST_PER_RAD = 2.0
_GRIP_DEPTH_M = 0.025  # Of a handle, from its outermost point.
_BEYOND_BAR_M = 0.008  # How far past the bar's middle the fingers close.
_PLAY_M = 0.022  # The fingers open this much wider than the handle.
_BAR_END_M = 0.025  # They stay this far from a bar's ends.
_FROM_EDGE_M = 0.05  # A push is this far from a door's edges.
_FINGERTIP_M = 0.012  # The fingertips reach this far beyond the end effector.


class HandledPart:
    """A drawer or door, in the present state.

    Attributes:
        name: The name of its body.
        bodies: That body, and those below it.
        position: Its joint's position.
        fully_open: The position at which it counts as fully open. It is shut at 0.
    """

    def __init__(self, env: KitchenEnv, joint_name: str, travel: float | None) -> None:
        model, data = env.scene.model, env.data
        joint = model.joint(joint_name)
        self.name: str = model.body(joint.bodyid[0]).name
        self.bodies = env.scene.objects[self.name]
        self.address = int(joint.qposadr[0])
        self.position = float(data.qpos[self.address])
        limit = float(max(joint.range, key=abs))
        self.fully_open = math.copysign(travel or limit, limit)
        self.is_slide = bool(joint.type[0] == mujoco.mjtJoint.mjJNT_SLIDE)
        self.axis: Floats = data.xaxis[joint.id].copy()
        self.anchor: Floats = data.xanchor[joint.id].copy()
        self._axes: Floats = data.xmat[self.bodies[0]].reshape(3, 3).copy()
        geoms = solid_geoms(model, self.bodies)
        self.handle_geoms = [geom for geom in geoms if "handle" in model.geom(geom).name]
        self.panel_geoms = [geom for geom in geoms if geom not in self.handle_geoms]

    def motion(self, position: float) -> Floats:
        """Return the 4x4 transform that takes it from where it is to another joint position."""
        change = (position - self.position) * self.axis
        if self.is_slide:
            return pose_of(change)
        rotation = rotation_about(change)
        return pose_of(self.anchor - rotation @ self.anchor, rotation)

    def leverage(self, point: Floats) -> Floats:
        """Return how a point of it moves, for each unit by which it opens."""
        velocity = self.axis if self.is_slide else np.cross(self.axis, point - self.anchor)
        return velocity * np.sign(self.fully_open)

    def outward(self, point: Floats) -> Floats:
        """Return the normal of its front, given a point far from any hinge."""
        along = self.leverage(point) @ self._axes
        nearest = np.abs(along).argmax()
        return self._axes[:, nearest] * np.sign(along[nearest])


def handle_grasps(rehearsal: Rehearsal, part: HandledPart) -> Iterator[Choice]:
    """Yield the ways to take a handle's bar: at its middle or an end, and at several angles."""
    points = rehearsal.surface_of(part.handle_geoms)
    outward = part.outward(points.mean(axis=0))
    points = points[points @ outward > (points @ outward).max() - _GRIP_DEPTH_M]
    bar = principal_axes(points - np.outer(points @ outward, outward))[0]
    frame = np.column_stack([bar, np.cross(-outward, bar), -outward])
    low, high = (points @ frame).min(axis=0), (points @ frame).max(axis=0)
    middle, (length, width, _) = frame @ (low + high) / 2, high - low
    spare = max(length / 2 - _BAR_END_M, 0)
    # A tall handle is taken at the end that is nearer to the height of the hand.
    shift = float(
        np.clip((rehearsal.hand_in_world(rehearsal.now)[:3, 3] - middle) @ bar, -spare, spare)
    )
    place = middle + bar * shift * abs(bar[2])
    for pivot, skew in itertools.product(_PIVOTS_RAD, _SKEWS_RAD):
        rotation = frame @ rotation_about(np.array([pivot, 0, 0]))
        rotation = rotation @ rotation_about(np.array([0, skew, 0]))
        pose = backed_off(pose_of(place, rotation), -_BEYOND_BAR_M)
        cost = _COST_PER_RAD * (abs(pivot) / 2 + abs(skew))
        for hand in (pose, pose @ HALF_TURN):
            yield Choice(hand, cost, width + _PLAY_M)


def door_pushes(rehearsal: Rehearsal, part: HandledPart, *, opening: bool) -> Iterator[Choice]:
    """Yield the poses in which shut fingers touch a door near its free edge, to swing it."""
    points = rehearsal.surface_of(part.panel_geoms) - part.anchor
    middle = points.mean(axis=0)
    onward = part.outward(part.anchor + middle) * (1 if opening else -1)
    radial = unit(np.cross(part.axis, onward))
    frame = np.column_stack([part.axis, radial * np.sign(radial @ middle), onward])
    low, high = (points @ frame).min(axis=0), (points @ frame).max(axis=0)
    hand = (rehearsal.hand_in_world(rehearsal.now)[:3, 3] - part.anchor) @ part.axis
    height = np.clip(hand, low[0] + _FROM_EDGE_M, high[0] - _FROM_EDGE_M)
    place = part.anchor + frame @ [height, high[1] - _FROM_EDGE_M, low[2] - _FINGERTIP_M]
    for slant in _PUSH_SLANTS_RAD:
        fingers = frame @ [0, -math.sin(slant), math.cos(slant)]
        # The palm's long side lies along the hinge, where the door can't meet it.
        pose = pose_of(place, np.column_stack([np.cross(part.axis, fingers), part.axis, fingers]))
        yield from (Choice(turned, 0.0, 0.0) for turned in (pose, pose @ HALF_TURN))
