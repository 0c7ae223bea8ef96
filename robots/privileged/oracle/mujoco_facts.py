"""`MujocoFacts`: the ground truth that an oracle plans with, read from a MuJoCo scene."""

import functools
from collections.abc import Sequence

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.goal_predicates import JointsBetween
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.privileged.oracle.mechanisms import Mechanism, box_corners, encloses
from rpent_nb.robots.privileged.oracle.situation import JointClause, JointMove
from rpent_nb.robots.privileged.oracle.targets import (
    BodyTarget,
    PixelTarget,
    RegionTarget,
    SupportTarget,
)
from rpent_nb.tools.context import EpisodeAccess

_UNMOVED_M = 0.003
_AT_HAND_M = 0.01
_UNMOVED_RAD = 0.03
_INSIDE_FIXTURE_M = 0.02  # A point this far inside a fixture's box is in it, and not on it.
_RESTING_COSINE = 0.5  # A contact carries weight if its normal is within 60 degrees of vertical.
# Where an object may be put aside: ahead of the robot's base, to either side, and how finely.
_ASIDE_AHEAD_M = (0.35, 0.7)
_ASIDE_ACROSS_M = (-0.35, 0.35)
_ASIDE_GRID_M = 0.025
_ASIDE_HALF_SIDE_M = 0.02
_ASIDE_MARGIN_M = 0.06  # Room for the gripper beside the object.
_PLACE_RADIUS_M = 0.06  # What is kept free around a place that the goal needs.
_SWEEP_SHARES = (0.33, 0.67, 1.0)  # The openings at which a drawer's or door's path is sampled.


class MujocoFacts:
    """The `SceneFacts` of a `MujocoArmSimulator`. It works on a copy, and changes nothing.

    Attributes:
        scene: The scene.
        data: The present poses and contacts.
        loose: The names of the objects that have a free joint.
        mechanisms: The drawers, doors and knobs.
    """

    def __init__(self, episode: EpisodeAccess) -> None:
        self._episode = episode
        self.scene: Scene = episode.simulator.scene
        self._model = model = self.scene.model
        self.data = self._pose(mujoco.MjData(model), self._qpos(-1))
        mujoco.mj_collision(model, self.data)
        self._scratch = mujoco.MjData(model)
        self.loose: list[str] = []
        self.mechanisms: list[Mechanism] = []
        for name, bodies in self.scene.objects.items():
            joint = model.body_jntadr[bodies[0]]
            if joint >= 0 and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
                self.loose.append(name)
            elif joint >= 0:
                self.mechanisms.append(Mechanism(model, self.data, name, bodies))

    @functools.cached_property
    def held(self) -> str | None:
        hand = self._episode.simulator.hand()
        if hand.grip < 0:
            return None
        robot = self._model.body_rootid[self.scene.gripper.body]
        for name in self.loose:
            touching = {body for body, _ in self._contacts(name)}
            gripping = sum(self._model.body_rootid[body] == robot for body in touching)
            low, high = self._bounds(name)
            is_at_hand = (abs(hand.position - hand.position.clip(low, high)) < _AT_HAND_M).all()
            # A thin rim chatters between the pads, so it may touch neither for an instant.
            if gripping >= 2 or (gripping == len(touching) and is_at_hand):
                return name
        return None

    def item(self, name: str) -> PixelTarget:
        return BodyTarget(self.scene.objects[name], self.centre(name))

    def access_to(self, name: str) -> Sequence[JointMove]:
        return self.access_at(self.centre(name))

    def load_on(self, name: str) -> Sequence[str]:
        pressing = {self.owner(body) for body, up in self._contacts(name) if up > _RESTING_COSINE}
        bottom = self._bounds(name)[0][2]
        # A neighbour that only leans on it, or lies under its rim, reaches as low as it does.
        above = (n for n in self.loose if n in pressing and n != self.held)
        return [other for other in above if self._bounds(other)[0][2] > bottom + _UNMOVED_M / 2]

    def free_spot(self, name: str, avoid: Sequence[PixelTarget]) -> PixelTarget | None:
        ahead = np.arange(*_ASIDE_AHEAD_M, _ASIDE_GRID_M)
        across = np.arange(*_ASIDE_ACROSS_M, _ASIDE_GRID_M)
        spots = self.scene.base[:2] + np.stack(np.meshgrid(ahead, across), axis=2).reshape(-1, 2)
        spots = spots[[self._is_over_table(spot, name) for spot in spots]]
        if not len(spots):
            return None
        boxes = self._obstacles(name)
        boxes += [np.add.outer([-_PLACE_RADIUS_M, _PLACE_RADIUS_M], t.centre[:2]) for t in avoid]
        clearance = np.full(len(spots), np.inf)
        for low, high in boxes:
            gap = np.linalg.norm(spots - spots.clip(low, high), axis=1)
            clearance = np.minimum(clearance, gap)
        low, high = self._bounds(name)
        wanted = (high - low)[:2].max() / 2 + _ASIDE_MARGIN_M
        roomy = spots[clearance >= min(wanted, clearance.max())]
        x, y = roomy[np.linalg.norm(roomy - self.centre(name)[:2], axis=1).argmin()]
        centre = np.array([x, y, self.scene.surface_z])
        half_size = np.full(3, _ASIDE_HALF_SIDE_M)
        return RegionTarget(self.fixed_bodies(), centre, np.eye(3), half_size, is_flat=True)

    def is_unmoved(self, bodies: Sequence[int], step: int) -> bool:
        ids = list(bodies)
        then = self._pose(self._scratch, self._qpos(step))
        shift = np.linalg.norm(then.xpos[ids] - self.data.xpos[ids], axis=1).max()
        turn = abs(then.xmat[ids] - self.data.xmat[ids]).max()
        return bool(shift < _UNMOVED_M and turn < _UNMOVED_RAD)

    # What the benchmarks build their clauses from

    def owner(self, body: int) -> str | None:
        """Return the name of the whole object that a body belongs to, or None."""
        names = (name for name, bodies in self.scene.objects.items() if body in bodies)
        return max(names, key=lambda name: len(self.scene.objects[name]), default=None)

    def name_of(self, body: int) -> str:
        """Return the name of the object that a body belongs to, or else the body's own name."""
        return self.owner(body) or self._model.body(body).name

    def centre(self, name: str) -> Floats:
        """Return the middle of an object's bounding box, in world metres. Shape (3,)."""
        return np.mean(self._bounds(name), axis=0)

    def footprint(self, name: str) -> Floats:
        """Return the x and y of an object's origin, and half its lesser width, in metres."""
        low, high = self._bounds(name)
        return np.array(
            [*self.data.xpos[self.scene.objects[name][0], :2], min(high[:2] - low[:2]) / 2]
        )

    def support(self, name: str) -> PixelTarget:
        """Return where to point, to put something on an object."""
        top = np.array([*self.centre(name)[:2], self._bounds(name)[1][2]])
        return SupportTarget(self.scene.objects[name], top)

    def fixed_bodies(self) -> list[int]:
        """Return the bodies that can't move, such as the table, apart from the robot's mount."""
        model = self._model
        is_robot = model.body_rootid == model.body_rootid[self.scene.gripper.body]
        return np.flatnonzero((model.body_weldid == 0) & ~is_robot).tolist()

    def table_bodies(self) -> list[int]:
        """Return the fixed bodies that belong to no object: the table or floor, and the room."""
        return [body for body in self.fixed_bodies() if self.owner(body) is None]

    def rigid_with(self, body: int) -> list[int]:
        """Return the bodies of the same object as `body` that no joint separates from it."""
        model = self._model
        is_rigid = model.body_weldid == model.body_weldid[body]
        return np.flatnonzero(is_rigid & (model.body_rootid == model.body_rootid[body])).tolist()

    def enclosure(self, point: Floats) -> Mechanism | None:
        """Return the drawer that a point is in, or the door that it is behind, or None."""
        parts = [part for part in self.mechanisms if not part.is_knob]
        nearest_first = sorted(parts, key=lambda part: float(np.linalg.norm(part.centre - point)))
        for part in nearest_first:
            if part.is_slide and encloses(self._model, self.data, part.bodies, point, 0):
                return part
        for part in nearest_first:
            housing = self.rigid_with(self._model.body_parentid[part.bodies[0]])
            if encloses(self._model, self.data, housing, point, _INSIDE_FIXTURE_M):
                return part
        return None

    def access_at(self, point: Floats) -> list[JointMove]:
        """Return the moves that open the way to a point: shut the drawers above, open its own."""
        if (own := self.enclosure(point)) is None:
            return []
        above = [
            part
            for part in self.mechanisms
            if self.are_stacked(part, own) and part.centre[2] > own.centre[2] and not part.is_shut
        ]
        moves = [part.move(opening=False) for part in above]
        return moves if own.is_open else [*moves, own.move(opening=True)]

    def are_stacked(self, one: Mechanism | None, other: Mechanism | None) -> bool:
        """Return whether two parts are different drawers of one cabinet."""
        if one is None or other is None or one is other:
            return False
        is_same_cabinet = self.owner(one.bodies[0]) == self.owner(other.bodies[0])
        return is_same_cabinet and one.is_slide and other.is_slide

    def joint_clauses(self, condition: JointsBetween) -> list[JointClause]:
        """Return a clause for each part that a condition on joints needs moved."""
        parts = [part for part in self.mechanisms if part.qpos in condition.qpos]
        holds = {p: condition.low < self.data.qpos[p.qpos] < condition.high for p in parts}
        if not condition.every:  # One is enough: one that holds already, or else the highest.
            parts = [max(parts, key=lambda part: (holds[part], part.centre[2]))]
        clauses = []
        for part in parts:
            opening = condition.low < part.fully_open < condition.high
            text = f"{part.predicate(opening=opening)}({part.name})"
            clauses.append(JointClause(text, bool(holds[part]), part.move(opening=opening)))
        return clauses

    def _qpos(self, step: int) -> Floats:
        return self._episode.state(step)[1 : 1 + self._model.nq]

    def _pose(self, data: mujoco.MjData, qpos: Floats) -> mujoco.MjData:
        data.qpos[:] = qpos
        mujoco.mj_kinematics(self._model, data)
        return data

    def _bounds(self, name: str) -> tuple[Floats, Floats]:
        corners = box_corners(self._model, self.data, self.scene.objects[name])
        return corners.min(axis=(0, 1)), corners.max(axis=(0, 1))

    def _contacts(self, name: str) -> list[tuple[int, float]]:
        """Return each body that touches an object, and the z of the normal that points to it."""
        own = self.scene.objects[name]
        pairs = self._model.geom_bodyid[self.data.contact.geom].tolist()
        contacts = []
        for (first, second), up in zip(pairs, self.data.contact.frame[:, 2].tolist(), strict=True):
            if (first in own) != (second in own):
                contacts.append((second, up) if first in own else (first, -up))
        return contacts

    def _is_over_table(self, spot: Floats, ignored: str) -> bool:
        """Return whether a short ray, straight down, meets the work surface at a spot."""
        origin = np.array([*spot, self.scene.surface_z + _INSIDE_FIXTURE_M])
        down = np.array([0, 0, -1.0])
        body = self.scene.objects[ignored][0]
        hit = np.zeros(1, np.int32)
        drop = mujoco.mj_ray(self._model, self.data, origin, down, None, 1, body, hit)
        return bool(abs(drop - _INSIDE_FIXTURE_M) < _INSIDE_FIXTURE_M / 2)

    def _obstacles(self, ignored: str) -> list[Floats]:
        """Return the xy boxes of all that stands on the table, and of the paths of moving parts."""
        model = self._model
        others = (bodies for name, bodies in self.scene.objects.items() if name != ignored)
        boxes = [box_corners(model, self.data, bodies) for bodies in others]
        for share in _SWEEP_SHARES:
            qpos = self.data.qpos.copy()
            for part in self.mechanisms:
                qpos[part.qpos] = share * part.fully_open
            opened = self._pose(self._scratch, qpos)
            boxes += [box_corners(model, opened, part.bodies) for part in self.mechanisms]
        corners = np.concatenate(boxes) if boxes else np.empty((0, 8, 3))
        standing = corners[corners[..., 2].max(axis=1) > self.scene.surface_z + _UNMOVED_M, :, :2]
        return list(np.stack([standing.min(axis=1), standing.max(axis=1)], axis=1))
