"""`Rehearsal`: tries postures of the whole robot on the kitchen's true model, without physics."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.arm.omron import pivot_of
from rpent_nb.robots.mujoco_sim.force_sensors import subtree_mask
from rpent_nb.robots.mujoco_sim.geom_surface import sample_surface
from rpent_nb.robots.planning import kinematics
from rpent_nb.robots.planning.poses import angle_between, pose_of, rotation_about
from rpent_nb.robots.robocasa.env import KitchenEnv
from rpent_nb.robots.robocasa.outline import TORSO_JOINT

_BASE_JOINTS = tuple(f"mobilebase0_joint_mobile_{name}" for name in ("forward", "side", "yaw"))
_LINK_CLEARANCE_M = 0.02  # Kept between the base or a link, and anything else.
_HAND_CLEARANCE_M = 0.002  # The same for the gripper, and for what it holds.
_FLOOR_M = 0.01  # A contact below this height is the base's with the floor.
_IK_ITERATIONS = 10
_REACHED_M = 0.004  # A greater error of the inverse kinematics is out of reach.
_JOINT_MARGIN_RAD = 0.3  # Nearer to a limit, the controller does not do as predicted.
_JOINT_JUMP_RAD = 0.4  # Between two postures. With more, the arm would have to flip on the way.
_JOINT_SLACK_RAD = 0.03  # A joint that begins nearer may still come this much closer.
_ARM_STEP_M, _BASE_STEP_M, _TURN_STEP_RAD = 0.03, 0.05, 0.15  # Between the postures of a move.
_SURFACE_SPACING_M = 0.004


@dataclass(frozen=True, eq=False)
class Posture:
    """The whole robot, and whatever it has moved.

    Attributes:
        base: The x, y and heading of the arm's mount.
        torso: How far the torso has risen, in metres.
        joints: The arm's joint positions.
        hand: The end effector's pose in the mount's frame. Shape (4, 4).
        opening: The metres between the fingers.
        held: The pose of the held object in the end effector's frame, or None.
        moved: The positions of drawers and doors that differ from now, by address in `qpos`.
    """

    base: Floats
    torso: float
    joints: Floats
    hand: Floats
    opening: float
    held: Floats | None = None
    moved: Mapping[int, float] = field(default_factory=lambda: MappingProxyType({}))


class Rehearsal:
    """Predicts where the robot's moves lead from the present state, and what they would hit.

    Use it in a `with` block, during which the model's collision settings are changed.

    Args:
        env: The kitchen.
        target: The bodies that the fingers may touch. If they are a loose object's, it follows
            the hand in a posture that holds it.

    Attributes:
        data: The present poses, which stay as they are.
        arm: The live arm.
        now: The present posture.
        trials: How many moves and postures have been tried, for a search to limit itself by.
    """

    def __init__(self, env: KitchenEnv, target: Sequence[int] = ()) -> None:
        self.model, self.data = env.scene.model, env.data
        mujoco.mj_comPos(self.model, self.data)
        self._scene, self._target = env.scene, target
        self._trial = mujoco.MjData(self.model)
        assert env.mounted_arm_model.chain is not None
        self._chain = env.mounted_arm_model.chain
        self.arm = arm = env.arm("arm")
        hand, base, torso = arm.end_effector(), arm.base_pose(), arm.torso_height()
        self._lowest_mount = arm.spec.base_position[2] - torso
        self.now = Posture(base, torso, arm.joint_positions(), np.eye(4), hand.opening)
        self.now = replace(
            self.now, hand=self.from_mount(self.now, pose_of(hand.position, hand.rotation))
        )
        self._base_joints = [self.model.joint(name) for name in _BASE_JOINTS]
        self._torso_qpos = self.model.joint(TORSO_JOINT).qposadr[0]

        bodies = self.model.geom_bodyid
        gripper = self._scene.gripper.body
        self._is_robot = self.model.body_rootid[bodies] == self.model.body_rootid[gripper]
        self._is_hand = self._is_robot & subtree_mask(self.model, gripper)[bodies]
        self._is_target = np.isin(bodies, target)
        self._is_loose = bool(target) and self.model.body_dofnum[target[0]] == 6
        self.trials = 0
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Rehearsal":
        """Have MuJoCo find only the contacts of the robot and the target, with their clearances."""
        model = self.model
        solid = (model.geom_contype | model.geom_conaffinity) != 0
        moving = solid & (self._is_robot | (self._is_target & self._is_loose))
        margins = np.where(self._is_hand | self._is_target, _HAND_CLEARANCE_M, _LINK_CLEARANCE_M)
        settings = {"contype": moving, "conaffinity": solid, "margin": margins * moving}
        for name, values in settings.items():
            of_bodies = np.zeros(model.nbody)
            np.maximum.at(of_bodies, model.geom_bodyid, values)
            for kind, new in (("geom", values), ("body", of_bodies)):
                array = getattr(model, f"{kind}_{name}")
                self._stack.callback(np.copyto, array, array.copy())
                array[:] = new
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def mount(self, posture: Posture) -> Floats:
        """Return the world pose of the arm's mount. Shape (4, 4)."""
        x, y, heading = posture.base
        return pose_of([x, y, self._lowest_mount + posture.torso], axis_rotation(2, heading))

    def from_mount(self, posture: Posture, pose: Floats) -> Floats:
        """Return a world pose in the frame of a posture's mount."""
        return np.linalg.inv(self.mount(posture)) @ pose

    def hand_in_world(self, posture: Posture) -> Floats:
        """Return the end effector's world pose. Shape (4, 4)."""
        return self.mount(posture) @ posture.hand

    def surface_of(self, geoms: Sequence[int]) -> Floats:
        """Return world points that cover some geoms now. Shape (n, 3)."""
        return np.concatenate(
            [
                self.data.geom_xpos[geom]
                + sample_surface(self.model, geom, _SURFACE_SPACING_M)[0]
                @ self.data.geom_xmat[geom].reshape(3, 3).T
                for geom in geoms
            ]
        )

    def reach(self, start: Posture, hand: Floats) -> list[Posture] | None:
        """Return the postures along a straight move of the hand, or None if it leaves the reach.

        Args:
            start: Where it begins.
            hand: The end effector's last pose, in the mount's frame.
        """
        self.trials += 1
        distance = math.dist(start.hand[:3, 3], hand[:3, 3])
        count = max(distance / _ARM_STEP_M, angle_between(start.hand, hand) / _TURN_STEP_RAD, 1)
        poses = poses_between(start.hand, hand, math.ceil(count))
        joints, _, errors = kinematics.track(self._chain, start.joints, poses, _IK_ITERATIONS)
        if errors[-1] > _REACHED_M or errors.max() > 5 * _REACHED_M:
            return None
        if np.abs(np.diff([start.joints, *joints], axis=0)).max() > _JOINT_JUMP_RAD:
            return None
        before, during = (np.abs(q[..., None] - self._chain.limits) for q in (start.joints, joints))
        if (during < np.minimum(before - _JOINT_SLACK_RAD, _JOINT_MARGIN_RAD)).any():
            return None
        return [replace(start, joints=q, hand=pose) for q, pose in zip(joints, poses, strict=True)]

    def drive(self, start: Posture, base: Floats, torso: float) -> list[Posture]:
        """Return the postures along a straight move of the base's pivot, or of the torso."""
        turn = math.remainder(base[2] - start.base[2], math.tau)
        before, after = pivot_of(start.base), pivot_of(base)
        distance = max(math.dist(before, after), abs(torso - start.torso))
        count = math.ceil(max(distance / _BASE_STEP_M, abs(turn) * 2 / _TURN_STEP_RAD, 1))
        postures = []
        for share in np.arange(1, count + 1) / count:
            heading = start.base[2] + share * turn
            mount = before + share * (after - before) - pivot_of(np.array([0, 0, heading]))
            height = start.torso + share * (torso - start.torso)
            postures.append(replace(start, base=np.append(mount, heading), torso=height))
        return postures

    def intrusion(
        self, posture: Posture, *, gripping: bool = False, hand_only: bool = False
    ) -> float:
        """Return how many metres of clearance a posture lacks at its worst place, or 0.

        Args:
            posture: The robot.
            gripping: Whether the gripper may touch the target. It always may while it holds that.
            hand_only: Whether to leave out the base and the links, which another stance would move.
        """
        self.trials += 1
        data = self._pose(posture)
        geoms, distances = data.contact.geom, data.contact.dist
        is_held = self._is_target & (posture.held is not None)
        is_robot, is_hand = self._is_robot[geoms], self._is_hand[geoms]
        counts = (is_robot | is_held[geoms]).any(axis=1) & (data.contact.pos[:, 2] > _FLOOR_M)
        counts &= ~(self._is_hand | (self._is_target & (gripping | is_held)))[geoms].all(axis=1)
        if hand_only:
            counts &= ~(is_robot & ~is_hand).any(axis=1)
        needed = np.where((is_robot & ~is_hand).any(axis=1), _LINK_CLEARANCE_M, _HAND_CLEARANCE_M)
        needed[is_robot.all(axis=1)] = 0
        return float((needed - distances)[counts].max(initial=0))

    def is_clear(
        self, postures: Sequence[Posture], allowed: float = 0, *, gripping: bool = False
    ) -> bool:
        """Return whether no posture's `intrusion` is over `allowed`. The last is tried first."""
        return all(self.intrusion(p, gripping=gripping) <= allowed for p in reversed(postures))

    def _pose(self, posture: Posture) -> mujoco.MjData:
        model, data = self.model, self._trial
        data.qpos[:] = self.data.qpos
        *slides, hinge = self._base_joints
        shift = pivot_of(posture.base) - pivot_of(self.now.base)
        for joint in slides:
            data.qpos[joint.qposadr] += self.data.xaxis[joint.id, :2] @ shift
        data.qpos[hinge.qposadr] += posture.base[2] - self.now.base[2]
        data.qpos[self._torso_qpos] = posture.torso
        data.qpos[self._scene.arm.qpos] = posture.joints
        data.qpos[self._scene.arm.finger_qpos] = posture.opening / 2, -posture.opening / 2
        for address, position in posture.moved.items():
            data.qpos[address] = position
        if posture.held is not None:
            pose = self.hand_in_world(posture) @ posture.held
            free = data.qpos[model.jnt_qposadr[model.body_jntadr[self._target[0]]] :]
            free[:3] = pose[:3, 3]
            mujoco.mju_mat2Quat(free[3:7], pose[:3, :3].ravel())
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        return data


def poses_between(start: Floats, end: Floats, count: int) -> Floats:
    """Return evenly spaced poses after `start`, up to `end`. Shape (count, 4, 4)."""
    shares = np.arange(1, count + 1)[:, None] / count
    turn = Rotation.from_matrix(end[:3, :3] @ start[:3, :3].T).as_rotvec()
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = rotation_about(shares * turn) @ start[:3, :3]
    poses[:, :3, 3] = start[:3, 3] + shares * (end - start)[:3, 3]
    return poses
