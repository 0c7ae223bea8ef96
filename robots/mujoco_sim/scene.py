"""A scene as data: all that an episode needs, with no benchmark object behind it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats

if TYPE_CHECKING:
    import mujoco

SETTLING = np.tile([0, 0, 0, 0, 0, 0, -1.0], (10, 1))

# robosuite's defaults for OSC_POSE.
_STEPS_PER_SECOND, _KP, _POSTURE_KP = 20, 150.0, 10.0
_ACTION_SCALE = (0.05,) * 3 + (0.5,) * 3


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

    @classmethod
    def of(
        cls,
        model: mujoco.MjModel,
        site: str,
        motors: Sequence[str],
        fingers: Mapping[str, float],
        home: Sequence[float] | Floats,
    ) -> Self:
        """An arm under robosuite's usual control, from names in its model.

        Args:
            model: Its integrator must be Euler's.
            site: The point between the fingers.
            motors: The torque actuators of six or more joints. Each has a `ctrlrange`.
            fingers: The `finger_rate` of each position actuator, whose `ctrlrange` spans 2.
            home: The joints' positions that the arm is drawn toward.
        """
        drives, grips = (
            np.array([model.actuator(name).id for name in names], np.int64)
            for names in (motors, fingers)
        )
        joints, knuckles = model.actuator_trnid[drives, 0], model.actuator_trnid[grips, 0]
        return cls(
            site=model.site(site).id,
            substeps=round(1 / (_STEPS_PER_SECOND * model.opt.timestep)),
            qpos=model.jnt_qposadr[joints].astype(np.int64),
            dofs=model.jnt_dofadr[joints].astype(np.int64),
            motors=drives,
            torque_range=model.actuator_ctrlrange[drives],
            home=np.array(home, np.float64),
            action_scale=np.array(_ACTION_SCALE),
            kp=np.full(6, _KP),
            kd=np.full(6, 2 * math.sqrt(_KP)),
            posture_kp=_POSTURE_KP,
            finger_qpos=model.jnt_qposadr[knuckles].astype(np.int64),
            finger_dofs=model.jnt_dofadr[knuckles].astype(np.int64),
            finger_motors=grips,
            finger_range=model.actuator_ctrlrange[grips],
            finger_rate=np.array(list(fingers.values()), np.float64),
        )


@dataclass(frozen=True)
class Gripper:
    """How the hand's orientation and opening are read.

    Attributes:
        body: The hand. The fingers point along its z axis, and close along its y axis.
        pads: The two geoms that meet when the fingers shut.
        shut: The metres between their centres then. The opening counts from there.
        widest: The opening of fingers that are fully open, or a little less.
    """

    body: int
    pads: tuple[int, int]
    shut: float
    widest: float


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

    qpos: Floats
    qvel: Floats | float = 0.0
    time: float = 0.0
    fixture_poses: Floats = field(default_factory=lambda: np.empty((0, 7)))
    """A row of position and quaternion for each of `Scene.fixtures`."""
    home: Floats | None = None
    """In place of `Arm.home`."""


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
    gripper: Gripper
    base: Floats
    surface_z: float
    cameras: Mapping[str, int]
    """The model's cameras that are `agentview` and `wrist`."""
    objects: Mapping[str, tuple[int, ...]]
    """The bodies of each object, and of each moving part of one."""
    fixtures: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Bodies without a joint whose pose in the model changes with the seed."""
    lamps: tuple[Lamp, ...] = ()
    settling: Floats = field(default_factory=SETTLING.copy)
    """The actions that let objects land before the first observation."""
