"""A scene as data: all that an episode needs, with no benchmark object behind it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rpent_nb.robot import Floats

if TYPE_CHECKING:
    import mujoco


class Arm(NamedTuple):
    """Where an arm sits in the model, and its controller's constants. Numba reads this."""

    site: int
    substeps: int
    qpos: NDArray[np.int64]
    dofs: NDArray[np.int64]
    motors: NDArray[np.int64]
    torque_range: Floats
    home: Floats
    action_scale: Floats
    kp: Floats
    kd: Floats
    posture_kp: float
    finger_qpos: NDArray[np.int64]
    finger_dofs: NDArray[np.int64]
    finger_motors: NDArray[np.int64]
    finger_range: Floats
    finger_rate: Floats
    """How far each finger's command moves in one substep while closing."""


@dataclass(frozen=True)
class Lamp:
    """A site that shows while a joint is past a threshold, such as a stove's flame."""

    site: int
    qpos: int
    threshold: float
    alpha_on: float


@dataclass(frozen=True)
class Layout:
    """Where everything is when an episode begins."""

    state: Floats
    """Time, `qpos` and `qvel`."""
    fixture_poses: Floats
    """A row of position and quaternion for each of `Scene.fixtures`."""


class Rules(Protocol):
    """How a task begins and when it is solved."""

    def layout(self, seed: int) -> Layout:
        """The starting layout for a seed."""

    def solved(self, data: mujoco.MjData) -> bool:
        """Whether the goal holds, judged on the kinematics and contacts that `data` has now."""


@dataclass(frozen=True)
class Scene:
    """A compiled model and what is known about it."""

    model: mujoco.MjModel
    rules: Rules
    arm: Arm
    hand_body: int
    base: Floats
    surface_z: float
    cameras: Mapping[str, int]
    objects: Mapping[str, tuple[int, ...]]
    """The bodies of each object, and of each moving part of one."""
    fixtures: NDArray[np.int64]
    """Bodies without a joint whose pose in the model changes with the seed."""
    lamps: tuple[Lamp, ...]
    settling: Floats
    """The actions that let objects land before the first observation."""
