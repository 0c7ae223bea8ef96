"""Ideal joint torque sensors and a wrist force/torque sensor for a MuJoCo arm."""

import functools
import math

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import SimulatorError
from rpent_nb.robots.arm.sensing import ForceReading, LinkSurface
from rpent_nb.robots.mujoco_sim.geom_surface import sample_surface
from rpent_nb.robots.mujoco_sim.physics import failures
from rpent_nb.robots.mujoco_sim.scene import Scene, subtree
from rpent_nb.robots.mujoco_sim.state_renderer import PHYSICS

_ARM_SPACING_M = 0.015  # The distance between surface points on the arm's links.
_GRIPPER_SPACING_M = 0.004  # The same on the gripper, whose parts are small.


class ForceSensors:
    """Reads the loads that an arm's joints and wrist carry, as its sensors would.

    The loads are solved for on a copy of the present state. So a reading changes nothing, and is
    the same whether that state was stepped into or restored.

    Args:
        scene: The scene that the arm is in.
        data: The simulator's live data.
    """

    def __init__(self, scene: Scene, data: mujoco.MjData) -> None:
        model = scene.model
        self._scene = scene
        self._live = data
        self._copy = mujoco.MjData(model)
        self._state = np.empty(mujoco.mj_stateSize(model, PHYSICS))
        self._joints = model.dof_jntid[scene.arm.dofs]
        self._dofs = np.concatenate([scene.arm.dofs, scene.arm.finger_dofs])
        self._carried = np.array(
            [subtree_mask(model, body) for body in model.dof_bodyid[self._dofs]]
        )
        self._in_gripper = subtree_mask(model, scene.gripper.body)
        # Joint torques can locate a touch only on solid links that rotate. Any other arm, such as a
        # gantry, gives its wrist sensor alone.
        solid_bodies = model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) > 0]
        has_links = (self._carried[0] & ~self._in_gripper)[solid_bodies].any()
        if not (has_links and (model.jnt_type[self._joints] == mujoco.mjtJoint.mjJNT_HINGE).all()):
            self._joints = self._joints[:0]

    def read(self) -> ForceReading:
        """Return what the sensors read in the present state.

        Raises:
            SimulatorError: If MuJoCo can't solve for the forces.
        """
        model, arm, data = self._scene.model, self._scene.arm, self._copy
        mujoco.mj_getState(model, self._live, self._state, PHYSICS)
        mujoco.mj_setState(model, data, self._state, PHYSICS)
        try:
            mujoco.mj_forwardSkip(model, data, mujoco.mjtStage.mjSTAGE_NONE, 1)
            mujoco.mj_rnePostConstraint(model, data)
        except mujoco.FatalError as error:
            mujoco.mj_resetData(model, data)  # The error left MuJoCo's stack in use.
            raise SimulatorError(failures.describe_fatal_error(error)) from None

        # A sensor feels the sum of the loads on all the bodies beyond it. MuJoCo gives each as a
        # torque and a force, about the robot's centre of mass.
        efforts = (data.cdof[self._dofs] * (self._carried @ data.cfrc_ext)).sum(axis=1)
        torque, force = np.split(self._in_gripper @ data.cfrc_ext, 2)
        centre = data.subtree_com[model.body_rootid[self._scene.gripper.body]]
        is_limited = model.jnt_limited[self._joints, None]
        return ForceReading(
            angles=data.qpos[model.jnt_qposadr[self._joints]],
            limits=np.where(is_limited, model.jnt_range[self._joints], [-math.inf, math.inf]),
            axes=data.xaxis[self._joints],
            anchors=data.xanchor[self._joints],
            joint_torques=efforts[: len(self._joints)],
            wrist_force=force,
            wrist_torque=torque + np.cross(centre - data.site_xpos[arm.site], force),
            finger_force=float(np.abs(efforts[len(arm.dofs) :]).max(initial=0)),
        )

    def surface(self) -> LinkSurface:
        """Return the surface of the robot's moving links, as they are posed now."""
        points, normals, links = [], [], []
        for geom, link, local_points, local_normals in self._samples:
            rotation = self._live.geom_xmat[geom].reshape(3, 3)
            points.append(self._live.geom_xpos[geom] + local_points @ rotation.T)
            normals.append(local_normals @ rotation.T)
            links.append(np.full(len(local_points), link))
        return LinkSurface(np.concatenate(points), np.concatenate(normals), np.concatenate(links))

    @functools.cached_property
    def _samples(self) -> list[tuple[int, int, Floats, Floats]]:
        """Each of the robot's collision geoms, its link, and points and normals in its frame."""
        model, count = self._scene.model, len(self._joints)
        links = self._carried[:count].sum(axis=0) - 1
        is_finger = model.body_weldid != model.body_weldid[self._scene.gripper.body]
        links[self._in_gripper] = count + is_finger[self._in_gripper]
        samples = []
        for geom in np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist():
            if (link := links[model.geom_bodyid[geom]]) >= 0:
                spacing = _ARM_SPACING_M if link < count else _GRIPPER_SPACING_M
                samples.append((geom, int(link), *sample_surface(model, geom, spacing)))
        return samples


def subtree_mask(model: mujoco.MjModel, root: int) -> NDArray[np.bool_]:
    """Return whether each body is `root` or one of its descendants."""
    return np.isin(np.arange(model.nbody), subtree(model, root))
