"""`Scene`: the description of an arm and its task that a MuJoCo robot plug-in returns.

A scene is plain data around a compiled model. It refers to no benchmark object, so it can be cached
on disk. Units are metres, radians and seconds, and quaternions are wxyz.
"""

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
"""The default `Scene.settling`: ten steps with the arm still and the gripper open."""

# robosuite's defaults for OSC_POSE.
_CONTROL_HZ = 20
_KP = 150.0
_POSTURE_KP = 10.0
_ACTION_SCALE = (0.05, 0.05, 0.05, 0.5, 0.5, 0.5)  # Metres, then radians.


class Arm(NamedTuple):
    """An arm's indices in its model, and the gains of its controller. Make one with `Arm.of`.

    It is a named tuple so that numba can read it. Below, n is the number of arm joints and f the
    number of finger actuators.

    Attributes:
        site: The id of the end effector's site, which the controller moves.
        substeps: The number of physics steps in one control step.
        qpos: The arm joints' addresses in `data.qpos`. Shape (n,).
        dofs: Their addresses in `data.qvel`. Shape (n,).
        motors: The ids of their torque actuators. Shape (n,).
        torque_range: Each motor's lowest and highest torque, in N m. Shape (n, 2).
        home: The joint positions toward which the null-space term pulls, in radians. Shape (n,).
        action_scale: The change of goal for an action of 1: metres along x, y and z, then radians
            about them. Shape (6,).
        kp: The stiffness along and about those axes, in 1/s^2. Shape (6,).
        kd: The damping along and about them, in 1/s. Shape (6,).
        posture_kp: The stiffness of the pull toward `home`, in 1/s^2.
        finger_qpos: The finger joints' addresses in `data.qpos`. Shape (f,).
        finger_dofs: Their addresses in `data.qvel`. Shape (f,).
        finger_motors: The ids of their position actuators. Shape (f,).
        finger_range: Each of those actuators' `ctrlrange`. Shape (f, 2).
        finger_rate: The signed change of each finger's command in one substep while closing. A
            command runs from -1 to 1 across `finger_range`. Shape (f,).
    """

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

    @classmethod
    def of(
        cls,
        model: mujoco.MjModel,
        site: str,
        motors: Sequence[str],
        fingers: Mapping[str, float],
        home: Sequence[float] | Floats,
    ) -> Self:
        """Build an arm from names in its model, with robosuite's default gains at 20 Hz.

        Args:
            model: The compiled model. It must use the Euler integrator, and a time step that
                divides 0.05 s.
            site: The name of the site between the fingers.
            motors: The names of the torque actuators of six or more joints. Each needs a
                `ctrlrange`.
            fingers: The `finger_rate` of each finger's position actuator, by the actuator's name. A
                total change of 2 crosses its whole `ctrlrange`.
            home: The joint positions toward which the arm is pulled, in radians, one for each
                motor.

        Raises:
            KeyError: If the model has no site or actuator of a given name.
        """
        motor_ids = np.array([model.actuator(name).id for name in motors], np.int64)
        finger_motor_ids = np.array([model.actuator(name).id for name in fingers], np.int64)
        joints = model.actuator_trnid[motor_ids, 0]
        finger_joints = model.actuator_trnid[finger_motor_ids, 0]
        return cls(
            site=model.site(site).id,
            substeps=round(1 / (_CONTROL_HZ * model.opt.timestep)),
            qpos=model.jnt_qposadr[joints].astype(np.int64),
            dofs=model.jnt_dofadr[joints].astype(np.int64),
            motors=motor_ids,
            torque_range=model.actuator_ctrlrange[motor_ids],
            home=np.array(home, np.float64),
            action_scale=np.array(_ACTION_SCALE),
            kp=np.full(6, _KP),
            kd=np.full(6, 2 * math.sqrt(_KP)),
            posture_kp=_POSTURE_KP,
            finger_qpos=model.jnt_qposadr[finger_joints].astype(np.int64),
            finger_dofs=model.jnt_dofadr[finger_joints].astype(np.int64),
            finger_motors=finger_motor_ids,
            finger_range=model.actuator_ctrlrange[finger_motor_ids],
            finger_rate=np.array(list(fingers.values()), np.float64),
        )


@dataclass(frozen=True)
class Gripper:
    """Says how to read the end effector's orientation and opening from the model.

    Attributes:
        body: The id of the gripper's body. The fingers point along its z axis, and close along its
            y axis.
        pads: The ids of the two geoms that meet when the fingers close.
        shut: The distance between the pads' centres when closed, in metres. It is subtracted from
            their distance to give the opening.
        widest: The opening when the fingers are fully open, or a little less, in metres.
    """

    body: int
    pads: tuple[int, int]
    shut: float
    widest: float


@dataclass(frozen=True)
class Lamp:
    """A site that is drawn only while a joint is past a threshold, such as a stove's flame.

    Attributes:
        site: The site's id.
        qpos: The joint's address in `data.qpos`.
        threshold: The joint position above which the lamp is on, in radians or metres.
        alpha_on: The site's opacity while it is on, from 0 to 1. Otherwise it has the model's.
    """

    site: int
    qpos: int
    threshold: float
    alpha_on: float


@dataclass(frozen=True)
class Layout:
    """The state in which an episode begins, before the settling steps.

    Attributes:
        qpos: The positions of all joints. Shape (nq,).
        qvel: The velocities of all joints, shape (nv,), or one number for all of them.
        time: The simulation time, in seconds.
        fixture_poses: The `body_pos` (metres) and `body_quat` (wxyz) of each body in
            `Scene.fixtures`. Shape (fixtures, 7).
        home: Joint positions to use in place of `Arm.home` for this episode. Shape (arm joints,).
    """

    qpos: Floats
    qvel: Floats | float = 0.0
    time: float = 0.0
    fixture_poses: Floats = field(default_factory=lambda: np.empty((0, 7)))
    home: Floats | None = None


class Rules(Protocol):
    """A task's initial states and its test of success.

    To go through `cached_scene`, an implementation must be a dataclass.
    """

    def layout(self, seed: int) -> Layout:
        """Return the initial state for a seed. It must depend on the seed alone."""

    def solved(self, data: mujoco.MjData) -> bool:
        """Return whether the goal holds. It is called after every control step.

        Args:
            data: The simulator's data. Read its poses and contacts as they are, and change nothing.
        """


@dataclass(frozen=True)
class Scene:
    """A compiled model, with all that the simulator and the tools need to know about it.

    Attributes:
        model: The MuJoCo model. It must use the Euler integrator. Geoms of group 0 are not drawn.
        rules: The task's initial states and its test of success.
        arm: The arm's joints, actuators and gains.
        gripper: How to read the end effector's orientation and opening.
        base: The position of the robot's base in the world frame, in metres, shape (3,). The robot
            faces +x from there.
        surface_z: The height of the level surface on which objects stand, in metres.
        cameras: The ids of the model's cameras that serve as `agentview` and `wrist`, by those
            names.
        objects: The body ids of each object, and of each moving part such as a drawer, by name,
            with the root body first. Only the ground-truth tools and the recording of plans use
            them.
        fixtures: The ids of the bodies that have no joint, but whose pose changes with the seed.
            Shape (fixtures,).
        lamps: The sites that light up with a joint.
        settling: The actions that run after a reset, so that objects land before the first
            observation. Shape (steps, 7).
        files: The paths of the XML files, meshes and textures that it was made from. Once one of
            them changes, its cache entry is not used, and the next episode loads it again.
    """

    model: mujoco.MjModel
    rules: Rules
    arm: Arm
    gripper: Gripper
    base: Floats
    surface_z: float
    cameras: Mapping[str, int]
    objects: Mapping[str, tuple[int, ...]]
    fixtures: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    lamps: tuple[Lamp, ...] = ()
    settling: Floats = field(default_factory=SETTLING.copy)
    files: tuple[str, ...] = ()


def subtree(model: mujoco.MjModel, root: int) -> tuple[int, ...]:
    """Return the ids of a body and all its descendants, with `root` first."""
    # MuJoCo numbers bodies depth first, so the descendants follow `root` without a gap.
    parents, end = model.body_parentid, root + 1
    while end < len(parents) and parents[end] >= root:
        end += 1
    return tuple(range(root, end))
