"""Open or shut a drawer or door: take its handle, and carry that with the base or the arm."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M
from rpent_nb.robots.planning.poses import (
    HALF_TURN,
    backed_off,
    heading_of,
    pose_of,
    principal_axes,
    rotation_about,
    shifted,
)
from rpent_nb.robots.privileged.oracle.mechanisms import solid_geoms
from rpent_nb.robots.robocasa.env import KitchenEnv
from rpent_nb.robots.robocasa.oracle import calls
from rpent_nb.robots.robocasa.oracle.rehearsal import Posture, Rehearsal
from rpent_nb.robots.robocasa.oracle.routes import Choice, plan_work

_STANDOFF_M = 0.07  # The straight way in to a handle, and out again.
_GRIP_DEPTH_M = 0.025  # Of the handle, from its outermost point.
_BEYOND_BAR_M = 0.008  # How far past the bar's middle the fingers close.
_PLAY_M = 0.022  # The fingers open this much wider than the handle.
_BAR_END_M = 0.025  # The fingers stay this far from a bar's ends.
# The hand may be turned about the bar, and skewed along it, by these angles.
_PIVOTS_RAD = (0, -0.3, 0.3, -0.55, 0.55)
_SKEWS_RAD = (0, -0.4, 0.4)
_COST_PER_RAD = 2.0
_ALONG_HINGE_SIN = 0.1  # Fingers that close this squarely across a hinge hold a bar along it.
_DOOR_LEG_RAD, _DRAWER_LEG_M = 0.27, 0.18  # A joint is moved in legs of at most this.
_OVERSHOOT_M = 0.015  # A pull or a push aims this far past its goal, since the arm gives.
_ALLOWED_M = 0.001
_MAX_NODES = 40  # Of the search for a way to carry a handle, from one grasp.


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
        self._anchor: Floats = data.xanchor[joint.id].copy()
        self._axes: Floats = data.xmat[self.bodies[0]].reshape(3, 3).copy()
        geoms = solid_geoms(model, self.bodies)
        self.handle_geoms = [geom for geom in geoms if "handle" in model.geom(geom).name]

    def motion(self, position: float) -> Floats:
        """Return the 4x4 transform that takes it from where it is to another joint position."""
        change = (position - self.position) * self.axis
        if self.is_slide:
            return pose_of(change)
        rotation = rotation_about(change)
        return pose_of(self._anchor - rotation @ self._anchor, rotation)

    def leverage(self, point: Floats) -> Floats:
        """Return how a point of it moves, for each unit by which it opens."""
        velocity = self.axis if self.is_slide else np.cross(self.axis, point - self._anchor)
        return velocity * np.sign(self.fully_open)

    def outward(self, point: Floats) -> Floats:
        """Return the normal of its front, given a point of its handle."""
        along = self.leverage(point) @ self._axes
        nearest = np.abs(along).argmax()
        return self._axes[:, nearest] * np.sign(along[nearest])


def move_part(env: KitchenEnv, part: HandledPart, goal: float, verb: str) -> calls.Calls:
    """Make one attempt to bring a part's joint to a position, or else halfway there.

    Args:
        env: The kitchen.
        part: The drawer or door.
        goal: The joint's position.
        verb: What to call the move in the calls' purposes.
    """
    if not part.handle_geoms:
        return f"{part.name} has no handle."
    with Rehearsal(env, part.bodies) as rehearsal:
        grasps = list(_grasps(rehearsal, part))
        choices = [grasp._replace(hand=backed_off(grasp.hand, _STANDOFF_M)) for grasp in grasps]
        for end in (goal, (goal + part.position) / 2):
            found = plan_work(rehearsal, rehearsal.now, choices, _Carry(rehearsal, part, end).plan)
            if found:
                break
        else:
            return f"No stance was found from which to {verb} {part.name}."
    route, (gripping, *carry) = found
    arm, grasp = env.arm("arm"), rehearsal.hand_in_world(gripping)
    yield from calls.set_opening(arm, gripping.opening, f"fit the fingers to {part.name}'s handle")
    if not (yield from calls.follow(rehearsal, rehearsal.now, route, f"go to {part.name}")):
        return None
    yield calls.move_hand(backed_off(grasp, _STANDOFF_M), f"line up with {part.name}'s handle")
    yield calls.move_hand(grasp, f"reach for {part.name}'s handle")
    yield calls.squeeze(f"take {part.name}'s handle")
    is_held = arm.end_effector().opening > EMPTY_OPENING_M
    if is_held and (yield from calls.follow(rehearsal, gripping, carry, f"{verb} {part.name}")):
        outward = part.motion(end)[:3, :3] @ part.outward(grasp[:3, 3])
        onward = _OVERSHOOT_M * outward * np.sign((end - part.position) * part.fully_open)
        last = shifted(rehearsal.hand_in_world(carry[-1]), onward)
        yield calls.move_hand(last, f"{verb} {part.name}")
    yield from calls.set_opening(arm, gripping.opening, f"let go of {part.name}")
    hand = arm.end_effector()
    away = backed_off(pose_of(hand.position, hand.rotation), _STANDOFF_M)
    yield calls.move_hand(away, f"leave {part.name}", precisely=False)
    return None


def _grasps(rehearsal: Rehearsal, part: HandledPart) -> Iterator[Choice]:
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


class _Carry:
    """Plans the way in to a handle, and the legs in which it is carried to a joint position."""

    def __init__(self, rehearsal: Rehearsal, part: HandledPart, end: float) -> None:
        self._rehearsal, self._part = rehearsal, part
        leg = _DRAWER_LEG_M if part.is_slide else _DOOR_LEG_RAD
        count = math.ceil(abs(end - part.position) / leg) or 1
        self._stops = np.linspace(part.position, end, count + 1)
        self._nodes = 0

    def plan(self, before: Posture) -> list[Posture] | None:
        """Return the posture at the grasp and after each leg, from one short of the handle."""
        way_in = self._rehearsal.reach(before, backed_off(before.hand, -_STANDOFF_M))
        if not way_in or not self._rehearsal.is_clear(way_in, gripping=True):
            return None
        self._nodes = 0
        legs = self._legs(way_in[-1], self._stops)
        return None if legs is None else [way_in[-1], *legs]

    def _legs(self, start: Posture, stops: Floats) -> list[Posture] | None:
        """Search, depth first, for a clear move to each later stop, and a way out from the last."""
        rehearsal = self._rehearsal
        if len(stops) == 1:
            way_out = rehearsal.reach(start, backed_off(start.hand, _STANDOFF_M))
            return (
                [] if way_out and rehearsal.is_clear(way_out, _ALLOWED_M, gripping=True) else None
            )
        for postures in self._moves(start, stops[0], stops[1]):
            self._nodes += 1
            if self._nodes > _MAX_NODES:
                break
            positions = np.linspace(stops[0], stops[1], len(postures) + 1)[1:]
            postures = [
                replace(posture, moved={self._part.address: position})
                for posture, position in zip(postures, positions, strict=True)
            ]
            is_clear = rehearsal.is_clear(postures, _ALLOWED_M, gripping=True)
            if is_clear and (rest := self._legs(postures[-1], stops[1:])) is not None:
                return [postures[-1], *rest]
        return None

    def _moves(self, start: Posture, here: float, there: float) -> Iterator[list[Posture]]:
        """Yield the moves that carry the handle over one leg, the simplest first."""
        rehearsal, part = self._rehearsal, self._part
        hand = rehearsal.hand_in_world(start)
        turned = part.motion(there) @ np.linalg.inv(part.motion(here)) @ hand
        moves = [(self._by_base, turned), (self._by_arm, turned)]
        if not part.is_slide:
            moves.reverse()  # A base that turns needs room for its tail.
            outward = part.motion(there)[:3, :3] @ part.outward(self._unmoved(hand, here))
            pivot = math.atan2(hand[:3, 2] @ np.cross(part.axis, outward), -hand[:3, 2] @ outward)
            is_along_hinge = abs(hand[:3, 1] @ part.axis) < _ALONG_HINGE_SIN
            if is_along_hinge and abs(pivot) <= max(_PIVOTS_RAD):  # The bar turns in the fingers.
                unturned = pose_of(turned[:3, 3], hand[:3, :3])
                moves = [(self._by_base, unturned), (self._by_arm, unturned), *moves]
        for move, goal in moves:
            if postures := move(start, goal):
                yield postures

    def _by_arm(self, start: Posture, goal: Floats) -> list[Posture] | None:
        return self._rehearsal.reach(start, self._rehearsal.from_mount(start, goal))

    def _by_base(self, start: Posture, goal: Floats) -> list[Posture] | None:
        mount = goal @ np.linalg.inv(start.hand)
        if not np.allclose(mount[2], self._rehearsal.mount(start)[2], atol=_ALLOWED_M):
            return None  # The base would have to leave the floor.
        base = np.array([*mount[:2, 3], heading_of(mount[:3, 0])])
        return self._rehearsal.drive(start, base, start.torso)

    def _unmoved(self, hand: Floats, position: float) -> Floats:
        """Return where the point that the hand holds at a joint position is now."""
        return (np.linalg.inv(self._part.motion(position)) @ hand)[:3, 3]
