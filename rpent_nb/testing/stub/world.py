"""The stub's world: floating grippers and upright boxes, with kinematics in place of physics.

An object is picked up when the fingers close around it, and drops straight down when they open. A
gripper is stopped by the floor and by its reach, and passes through everything else.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import Angles, EndEffectorState, axis_rotation
from rpent_nb.robots.arm.interface import ArmSpec
from rpent_nb.testing.stub.raycast import Cuboid

CONTROL_HZ = 20
ARM_ACTION_SIZE = 7


class StubObject(NamedTuple):
    """One object: its name, its place with seed 0, half its size in metres, and its colour."""

    name: str
    xy: tuple[float, float]
    half_size: tuple[float, float, float]
    rgb: tuple[float, float, float]


# The places and heights are those of libero_object_swap task 2 with seed 0.
OBJECTS = (
    StubObject("salad_dressing_1", (-0.198, -0.08), (0.024, 0.0185, 0.073), (0.2, 0.6, 0.25)),
    StubObject("ketchup_1", (-0.118, -0.239), (0.026, 0.018, 0.073), (0.85, 0.15, 0.1)),
    StubObject("alphabet_soup_1", (-0.148, 0.057), (0.03, 0.028, 0.04), (0.15, 0.3, 0.8)),
    StubObject("cream_cheese_1", (0.098, -0.198), (0.04, 0.021, 0.012), (0.55, 0.75, 0.95)),
    StubObject("milk_1", (0.154, 0.032), (0.026, 0.024, 0.07), (0.95, 0.95, 0.9)),
    StubObject("basket_1", (0.007, 0.258), (0.075, 0.075, 0.07), (0.85, 0.65, 0.25)),
)
BASKET = len(OBJECTS) - 1
ROBOT_BODY = len(OBJECTS)

_OBJECT_QPOS = 4  # x, y, z and yaw.
_ARM_QPOS = 13  # x, y, z, the rotation matrix by rows, and the opening.
_NOTHING = -1

_BASE_X_M = -0.6
_HOME_X_M = -0.1485
_HOME_Z_M = 0.2613
_ARM_SPACING_M = 0.4
_REACH_M = 0.9
LOWEST_GRIPPER_M = 0.008
_MAX_OPENING_M = 0.08
_FINGER_M_PER_STEP = 0.007
_FALL_M_PER_STEP = 0.03
_PROGRESS_PER_STEP = 0.25  # The share of the offset that robosuite's controller covers in a step.
_GRASP_MARGIN_M = 0.01
_WALL_M = 0.006
_TOUCHING_M = 0.0005
_LIFTED_M = 0.04
_SCATTER_M = 0.02
_SCATTER_RAD = 0.2
_ROBOT_RGB = np.array([0.3, 0.3, 0.34])


class StubModel:
    """What stays fixed while the world steps. A row is an object, in the order of `OBJECTS`.

    Attributes:
        geom_size: Half of each object's size, in metres. Shape (objects, 3).
        geom_rgba: Each object's colour, from 0 to 1. Shape (objects, 4). Alpha 0 hides it.
    """

    __slots__ = ("geom_rgba", "geom_size")

    def __init__(self) -> None:
        self.geom_size: Floats = np.array([item.half_size for item in OBJECTS])
        self.geom_rgba: Floats = np.array([(*item.rgb, 1.0) for item in OBJECTS])


class StubData:
    """What changes as the world steps. Every array is a view of `state`.

    Args:
        arm_count: How many arms there are.
        state: The vector to view. By default, a new one of zeros.

    Attributes:
        state: The time, then `qpos`, `ctrl` and `held`.
        qpos: For each object, its centre's x, y and z, and its yaw. Then for each arm, its
            gripper's x, y and z, its rotation matrix by rows, and its opening.
        ctrl: Each gripper's last command.
        held: The index of the object that each gripper holds, or -1.
        objects: The objects' part of `qpos`, shape (objects, 4).
        arms: The arms' part of `qpos`, shape (arms, 13).
    """

    __slots__ = ("arms", "ctrl", "held", "objects", "qpos", "state")

    def __init__(self, arm_count: int, state: Floats | None = None) -> None:
        first_arm = _OBJECT_QPOS * len(OBJECTS)
        end = 1 + first_arm + _ARM_QPOS * arm_count
        self.state: Floats = np.zeros(end + 2 * arm_count) if state is None else state
        self.qpos = self.state[1:end]
        self.ctrl = self.state[end : end + arm_count]
        self.held = self.state[end + arm_count :]
        self.objects = self.qpos[:first_arm].reshape(-1, _OBJECT_QPOS)
        self.arms = self.qpos[first_arm:].reshape(-1, _ARM_QPOS)

    @property
    def time(self) -> float:
        """The seconds since the reset."""
        return float(self.state[0])

    @time.setter
    def time(self, seconds: float) -> None:
        self.state[0] = seconds

    def end_effector(self, arm: int) -> EndEffectorState:
        """Return a copy of one arm's readings."""
        qpos = self.arms[arm].copy()
        rotation = qpos[3:12].reshape(3, 3)
        return EndEffectorState(qpos[:3], rotation, float(qpos[12]), float(self.ctrl[arm]))


def arm_specs(arm_count: int) -> list[ArmSpec]:
    """Return the specs of arms that stand side by side, from +y to -y, and face +x."""
    sides = _ARM_SPACING_M * ((arm_count - 1) / 2 - np.arange(arm_count))
    return [ArmSpec(np.array([_BASE_X_M, y, 0.0]), 0.0, _MAX_OPENING_M - 0.002) for y in sides]


def lay_out(model: StubModel, data: StubData, arms: Sequence[ArmSpec], seed: int) -> None:
    """Put everything at its start. Every seed but 0 shifts and rotates the objects a little."""
    data.state[:] = 0
    data.objects[:, :2] = [item.xy for item in OBJECTS]
    data.objects[:, 2] = model.geom_size[:, 2]
    if seed:
        scatter = np.random.default_rng(seed).uniform(-1, 1, data.objects.shape)
        data.objects += scatter * [_SCATTER_M, _SCATTER_M, 0, _SCATTER_RAD]
    pointing_down = Angles(0, 0, 0).matrix().ravel()
    for qpos, arm in zip(data.arms, arms, strict=True):
        qpos[:] = [_HOME_X_M, arm.base_position[1], _HOME_Z_M, *pointing_down, _MAX_OPENING_M]
    data.ctrl[:] = -1
    data.held[:] = _NOTHING


def step(model: StubModel, data: StubData, arms: Sequence[ArmSpec], action: Floats) -> None:
    """Advance the world by one control step. `action` has 7 numbers for each arm."""
    commands = [min(max(value, -1.0), 1.0) for value in action.tolist()]
    for index, arm in enumerate(arms):
        command = commands[ARM_ACTION_SIZE * index : ARM_ACTION_SIZE * (index + 1)]
        _move_gripper(model, data, index, arm, command)
        _move_fingers(model, data, index, command[6])
    _drop_objects(model, data)
    data.time += 1 / CONTROL_HZ


def is_in_basket(model: StubModel, data: StubData, index: int) -> bool:
    """Return whether an object has been let go of, and is down in the basket."""
    x, y, z, _ = data.objects[index].tolist()
    basket, size = data.objects[BASKET].tolist(), model.geom_size[BASKET].tolist()
    is_low = z - model.geom_size[index, 2] < basket[2]
    return bool(is_low and _covers(basket, size, x, y) and index not in data.held.tolist())


def is_lifted(model: StubModel, data: StubData, index: int) -> bool:
    """Return whether an object's underside is 4 cm above the floor."""
    return bool(data.objects[index, 2] - model.geom_size[index, 2] > _LIFTED_M)


def resting_on(model: StubModel, data: StubData) -> dict[int, int | None]:
    """Return what each object that is not in the air stands on, by index. None is the floor."""
    poses, sizes = data.objects.tolist(), model.geom_size.tolist()
    supports = {index: _support_under(index, poses, sizes) for index in range(len(poses))}
    return {
        index: support
        for index, (support, height) in supports.items()
        if poses[index][2] - sizes[index][2] - height < _TOUCHING_M
    }


def object_boxes(model: StubModel, data: StubData) -> list[Cuboid]:
    """Return the boxes that the visible objects are drawn as."""
    boxes = []
    for body, (pose, size) in enumerate(zip(data.objects, model.geom_size, strict=True)):
        if model.geom_rgba[body, 3] <= 0:
            continue
        axes, rgb = axis_rotation(2, pose[3]), model.geom_rgba[body, :3]
        if body != BASKET:
            boxes.append(Cuboid(pose[:3], axes, size, rgb, body))
            continue
        for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1), (2, -1)):  # Four walls and a bottom.
            wall = size.copy()
            wall[axis] = _WALL_M / 2
            centre = pose[:3] + side * (size[axis] - wall[axis]) * axes[:, axis]
            boxes.append(Cuboid(centre, axes, wall, rgb, body))
    return boxes


def robot_boxes(data: StubData) -> list[Cuboid]:
    """Return the boxes that the grippers are drawn as: a palm and two fingers each."""
    boxes = []
    for arm in range(len(data.arms)):
        gripper = data.end_effector(arm)
        finger_y = gripper.opening / 2 + 0.005
        for offset, half_size in (
            ((0, 0, -0.07), (0.02, 0.055, 0.015)),
            ((0, finger_y, -0.024), (0.01, 0.005, 0.031)),
            ((0, -finger_y, -0.024), (0.01, 0.005, 0.031)),
        ):
            centre = gripper.position + gripper.rotation @ offset
            boxes.append(
                Cuboid(centre, gripper.rotation, np.array(half_size), _ROBOT_RGB, ROBOT_BODY)
            )
    return boxes


def _move_gripper(
    model: StubModel, data: StubData, index: int, arm: ArmSpec, command: list[float]
) -> None:
    """Move one gripper, and the object in it, which stays upright."""
    qpos, held = data.arms[index], held_by(data, index)
    start = qpos[:3].tolist()
    metres = _PROGRESS_PER_STEP * arm.translation_scale
    x, y, z = (at + metres * push for at, push in zip(start, command[:3], strict=True))
    lowest = LOWEST_GRIPPER_M
    if held is not None:
        lowest = max(lowest, start[2] - data.objects[held, 2] + model.geom_size[held, 2])
    z = max(z, lowest)
    base = arm.base_position.tolist()
    if math.dist((x, y, z), base) > max(_REACH_M, math.dist(start, base)):
        x, y, z = start
    qpos[:3] = x, y, z

    turn = [_PROGRESS_PER_STEP * arm.rotation_scale * twist for twist in command[3:6]]
    if any(turn):
        qpos[3:12] = (_rotation_matrix(turn) @ qpos[3:12].reshape(3, 3)).ravel()
    if held is not None:
        object_x, object_y, object_z, yaw = data.objects[held].tolist()
        offset_x, offset_y = _rotated(object_x - start[0], object_y - start[1], turn[2])
        data.objects[held] = x + offset_x, y + offset_y, object_z + (z - start[2]), yaw + turn[2]


def _move_fingers(model: StubModel, data: StubData, index: int, grip: float) -> None:
    qpos = data.arms[index]
    before = float(qpos[12])
    data.ctrl[index] = grip
    if grip < 0:
        data.held[index] = _NOTHING
        qpos[12] = min(before + _FINGER_M_PER_STEP, _MAX_OPENING_M)
    elif grip > 0 and before > 0 and held_by(data, index) is None:
        qpos[12] = max(before - _FINGER_M_PER_STEP, 0.0)
        x, y, z = qpos[:3].tolist()
        closing_x, closing_y = float(qpos[4]), float(qpos[7])
        poses, sizes = data.objects.tolist(), model.geom_size.tolist()
        for item, (pose, size) in enumerate(zip(poses, sizes, strict=True)):
            if abs(z - pose[2]) > size[2] or not _covers(pose, size, x, y, _GRASP_MARGIN_M):
                continue
            across_x, across_y = _rotated(closing_x, closing_y, -pose[3])
            width = 2 * (abs(across_x) * size[0] + abs(across_y) * size[1])
            if qpos[12] <= width <= before and item not in data.held:
                qpos[12] = width
                data.held[index] = item
                return


def _drop_objects(model: StubModel, data: StubData) -> None:
    """Lower each free object toward the floor, or toward the object under its centre."""
    poses, sizes, held = data.objects.tolist(), model.geom_size.tolist(), data.held.tolist()
    for index, (_, _, z, _) in enumerate(poses):
        half_height = sizes[index][2]
        if z == half_height or index in held:
            continue
        _, height = _support_under(index, poses, sizes)
        data.objects[index, 2] = max(z - _FALL_M_PER_STEP, height + half_height)


def _support_under(
    index: int, poses: list[list[float]], sizes: list[list[float]]
) -> tuple[int | None, float]:
    """Return the highest object under one's centre, or None for the floor, and its height."""
    x, y, z, _ = poses[index]
    support, height = None, 0.0
    for other, (pose, size) in enumerate(zip(poses, sizes, strict=True)):
        top = pose[2] - size[2] + _WALL_M if other == BASKET else pose[2] + size[2]
        if other != index and height < top < z and _covers(pose, size, x, y):
            support, height = other, top
    return support, height


def held_by(data: StubData, arm: int) -> int | None:
    """Return the index of the object in a gripper, or None."""
    index = int(data.held[arm])
    return index if 0 <= index < len(OBJECTS) else None


def _covers(pose: list[float], size: list[float], x: float, y: float, margin: float = 0) -> bool:
    """Return whether a point is within an object's footprint."""
    own_x, own_y = _rotated(x - pose[0], y - pose[1], -pose[3])
    return abs(own_x) <= size[0] + margin and abs(own_y) <= size[1] + margin


def _rotated(x: float, y: float, angle: float) -> tuple[float, float]:
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * x - sin * y, sin * x + cos * y


def _rotation_matrix(vector: list[float]) -> Floats:
    """Convert a rotation vector that is not zero, by Rodrigues' formula."""
    angle = math.hypot(*vector)
    x, y, z = (value / angle for value in vector)
    cos, sin = math.cos(angle), math.sin(angle)
    rest = 1 - cos
    return np.array(
        [
            [cos + x * x * rest, x * y * rest - z * sin, x * z * rest + y * sin],
            [y * x * rest + z * sin, cos + y * y * rest, y * z * rest - x * sin],
            [z * x * rest - y * sin, z * y * rest + x * sin, cos + z * z * rest],
        ]
    )
