"""Where a seed puts things: robosuite's and LIBERO's samplers, as data.

Every draw comes from one random stream, so getting the same layout means making each in turn.
"""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import UsageError
from rpent_nb.robots.mujoco_sim.goal_predicates import Condition
from rpent_nb.robots.mujoco_sim.scene import Layout

_TRIES_PER_OBJECT, _TRIES_PER_SCENE = 5000, 100


@dataclass(frozen=True)
class RotationRange:
    """An angle about x, y or z, given as 0, 1 or 2. With no `high`, it takes no draw."""

    axis: int
    low: float
    high: float | None


@dataclass(frozen=True)
class JointRange:
    """Joints, such as a drawer's, that all start at one random position."""

    qpos: tuple[int, ...]
    low: float
    high: float


@dataclass(frozen=True)
class ObjectPlacement:
    """The rule that places one object.

    Attributes:
        fixture: The body to move, if it has no joint.
        qpos: The address of its free joint. With neither, it is drawn and then left out.
        areas: Rectangles to choose among: shape (n, 2, 2), as area, axis, (low, high).
        origin: What they are measured from: a point, or an offset from the item `on`.
        scalar_last: Its quaternion is made as xyzw and then read as wxyz, as LIBERO does.
        on: The earlier item that it stands on or in.
        site: Where on that item, as a matrix that takes 1 and the `qpos` to a point.
        redraws: Whether a lack of room for it leads to a new layout, and not to an error.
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
    """Implements `Rules`, as a new environment's first reset.

    Attributes:
        qpos: Where whatever is not drawn starts.
        arm: The addresses of the arm's joints, and `arm_noise` their standard deviation.
    """

    goal: Condition
    qpos: Floats
    arm: tuple[int, ...]
    arm_noise: float
    items: tuple[ObjectPlacement, ...]
    parts: tuple[JointRange, ...] = ()

    @property
    def fixtures(self) -> list[int]:
        """The bodies that a layout has poses for."""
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
        """The position and quaternion of each item, up to the first that finds no room."""
        poses: list[Floats] = []
        for item in self.items:
            origin = item.origin
            if item.on is not None:
                offset = np.zeros(3)
                if item.site is not None:
                    mujoco.mju_rotVecQuat(offset, item.site @ [1, *qpos], poses[item.on][3:])
                origin = origin + poses[item.on][:3] + offset
            others = zip(poses, self.items, strict=False) if item.keeps_clear else ()
            blocks = [
                (*pose[:2], other.radius + item.radius)
                for pose, other in others
                if origin[2] - pose[2] <= other.top - item.bottom
            ]
            if (place := _find_room(item, origin, blocks, random)) is None:
                break
            poses.append(np.array([*place, origin[2], *_orientation(item, random)]))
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
    blocks: list[tuple[float, ...]],
    random: np.random.RandomState,
) -> tuple[float, float] | None:
    areas, (left, back, _) = item.areas.tolist(), origin.tolist()
    for _ in range(_TRIES_PER_OBJECT):
        x_range, y_range = areas[random.randint(len(areas)) if len(areas) > 1 else 0]
        x, y = (low + (high - low) * random.random_sample() for low, high in (x_range, y_range))
        if all(math.hypot(x + left - a, y + back - b) > room for a, b, room in blocks):
            return x + left, y + back
    return None


def _orientation(item: ObjectPlacement, random: np.random.RandomState) -> Floats:
    quaternion = np.array([1.0, 0, 0, 0])
    for turn in item.turns:
        angle = turn.low if turn.high is None else random.uniform(turn.low, turn.high)
        step = np.array([np.cos(angle / 2), *np.sin(angle / 2) * np.eye(3)[turn.axis]])
        mujoco.mju_mulQuat(quaternion, step, quaternion.copy())
    return np.roll(quaternion, -1) if item.scalar_last else quaternion


CLASSES = (SampledRules, ObjectPlacement, JointRange, RotationRange)
