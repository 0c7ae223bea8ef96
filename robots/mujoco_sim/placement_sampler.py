"""Sample a scene's initial layout from a seed, as robosuite's and LIBERO's samplers do.

The samplers are held as plain data, so that they can be cached. All draws come from one random
stream, so matching the reference environment's layout means making the same draws in the same
order.
"""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import UsageError
from rpent_nb.robots.mujoco_sim.goal_predicates import Condition
from rpent_nb.robots.mujoco_sim.scene import Layout

_TRIES_PER_OBJECT = 5000  # Positions drawn for one object before the layout is given up.
_TRIES_PER_SCENE = 100  # Bounds the number of layouts tried for one seed.


@dataclass(frozen=True)
class RotationRange:
    """A range of angles about one axis, from which an object's rotation is drawn.

    Attributes:
        axis: 0, 1 or 2, for x, y or z.
        low: The smallest angle, in radians.
        high: The largest angle. If None, the angle is `low` and no random number is drawn.
    """

    axis: int
    low: float
    high: float | None


@dataclass(frozen=True)
class JointRange:
    """A range from which one starting position is drawn for some joints, such as a drawer's.

    Attributes:
        qpos: The joints' addresses in `data.qpos`. All get the same position.
        low: The smallest position, in metres or radians.
        high: The largest position.
    """

    qpos: tuple[int, ...]
    low: float
    high: float


@dataclass(frozen=True)
class ObjectPlacement:
    """The rule that places one object. Lengths are in metres.

    Attributes:
        name: The object's name, for error messages.
        fixture: The id of the body to move, if the object has no free joint.
        qpos: The address of its free joint. If this and `fixture` are both None, a pose is drawn
            but not used.
        areas: The rectangles to choose among. Shape (n, 2, 2): area, x or y, low or high.
        origin: The point from which `areas` are measured, shape (3,). It is in the world frame, or
            an offset from the supporting object if `on` is given.
        radius: The object's horizontal radius.
        bottom: The height of its bottom, relative to its origin.
        top: The height of its top, relative to its origin.
        keeps_clear: Whether it must not overlap the objects placed before it.
        turns: The rotations to draw, applied in order.
        scalar_last: Whether its quaternion is made as xyzw and then read as wxyz, as LIBERO does.
        on: The index in `SampledRules.items` of the earlier object that it stands on or in.
        site: Where on that object, as a matrix that maps `[1, *qpos]` to a point in its frame.
            Shape (3, 1 + nq).
        redraws: Whether a new layout is drawn if it finds no room. If false, that is an error.
    """

    name: str
    fixture: int | None
    qpos: int | None
    areas: Floats
    origin: Floats
    radius: float
    bottom: float
    top: float
    keeps_clear: bool
    turns: tuple[RotationRange, ...]
    scalar_last: bool = False
    on: int | None = None
    site: Floats | None = None
    redraws: bool = True


@dataclass(frozen=True)
class SampledRules:
    """`Rules` that draw each layout as a new reference environment's first reset does.

    Attributes:
        goal: The condition under which the task is solved.
        qpos: The starting positions of all joints that are not drawn. Shape (nq,).
        arm: The addresses of the arm's joints in `qpos`.
        arm_noise: The standard deviation of the noise added to those joints, in radians.
        items: The objects, in the order in which they are placed.
        parts: The articulated parts whose starting positions are drawn.
    """

    goal: Condition
    qpos: Floats
    arm: tuple[int, ...]
    arm_noise: float
    items: tuple[ObjectPlacement, ...]
    parts: tuple[JointRange, ...] = ()

    @property
    def fixtures(self) -> list[int]:
        """The ids of the fixed bodies, in the order of `Layout.fixture_poses`."""
        return [item.fixture for item in self.items if item.fixture is not None]

    def solved(self, data: mujoco.MjData) -> bool:
        return self.goal.holds(data)

    def layout(self, seed: int) -> Layout:
        random = np.random.RandomState(seed)
        # LIBERO adds to its list of parts each time it builds the scene, and never clears it.
        # The first reset is the second build; a layout that does not fit costs another.
        for builds in range(2, _TRIES_PER_SCENE):
            qpos = self.qpos.copy()
            qpos[list(self.arm)] += random.randn(len(self.arm)) * self.arm_noise
            for part in self.parts * builds:
                qpos[list(part.qpos)] = random.uniform(part.low, part.high)
            poses = self._place(qpos, random)
            if len(poses) == len(self.items):
                return self._layout(qpos, poses)
            if not self.items[len(poses)].redraws:
                break
        raise UsageError(
            f"With seed {seed} there is no room for {self.items[len(poses)].name}. Widen its "
            "region, or move it away from the others."
        )

    def _place(self, qpos: Floats, random: np.random.RandomState) -> list[Floats]:
        """Return each item's position and quaternion, up to the first that finds no room."""
        poses: list[Floats] = []
        for item in self.items:
            origin = item.origin
            if item.on is not None:
                offset = np.zeros(3)
                if item.site is not None:
                    mujoco.mju_rotVecQuat(offset, item.site @ [1, *qpos], poses[item.on][3:])
                origin = origin + poses[item.on][:3] + offset
            others = zip(poses, self.items, strict=False) if item.keeps_clear else ()
            obstacles = [
                (*pose[:2], other.radius + item.radius)
                for pose, other in others
                if origin[2] - pose[2] <= other.top - item.bottom
            ]
            if (xy := _find_room(item, origin, obstacles, random)) is None:
                break
            poses.append(np.array([*xy, origin[2], *_orientation(item, random)]))
        return poses

    def _layout(self, qpos: Floats, poses: list[Floats]) -> Layout:
        fixtures = []
        for item, pose in zip(self.items, poses, strict=True):
            if item.fixture is not None:
                fixtures.append(pose)
            elif item.qpos is not None:
                qpos[item.qpos : item.qpos + 7] = pose
        return Layout(qpos, fixture_poses=np.reshape(fixtures, (-1, 7)), home=qpos[list(self.arm)])


def _find_room(
    item: ObjectPlacement,
    origin: Floats,
    obstacles: list[tuple[float, ...]],
    random: np.random.RandomState,
) -> tuple[float, float] | None:
    """Draw a world (x, y) that avoids the obstacles, which are circles: (x, y, radius)."""
    areas = item.areas.tolist()
    origin_x, origin_y, _ = origin.tolist()
    for _ in range(_TRIES_PER_OBJECT):
        x_range, y_range = areas[random.randint(len(areas)) if len(areas) > 1 else 0]
        x, y = (low + (high - low) * random.random_sample() for low, high in (x_range, y_range))
        if all(
            math.hypot(x + origin_x - a, y + origin_y - b) > clearance
            for a, b, clearance in obstacles
        ):
            return x + origin_x, y + origin_y
    return None


def _orientation(item: ObjectPlacement, random: np.random.RandomState) -> Floats:
    quaternion = np.array([1.0, 0, 0, 0])
    for rotation in item.turns:
        angle = (
            rotation.low if rotation.high is None else random.uniform(rotation.low, rotation.high)
        )
        step = np.array([np.cos(angle / 2), *np.sin(angle / 2) * np.eye(3)[rotation.axis]])
        mujoco.mju_mulQuat(quaternion, step, quaternion.copy())
    return np.roll(quaternion, -1) if item.scalar_last else quaternion


CLASSES = (SampledRules, ObjectPlacement, JointRange, RotationRange)
"""Every dataclass of this module, for the `classes` argument of `cached_scene`."""
