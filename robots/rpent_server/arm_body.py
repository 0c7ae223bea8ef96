"""What a server does not tell about its arm, read off our own model of the same scene."""

import functools

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.mujoco_sim.arm_model import read_arm_model
from rpent_nb.robots.mujoco_sim.render.renderer import Renderer
from rpent_nb.robots.mujoco_sim.scene import Scene


class ArmBody:
    """An arm's mount, kinematics and shape. Nothing is simulated, and no object is read.

    Attributes:
        base: Where the arm is mounted, in world metres. Shape (3,).
        surface_z: The height of the table or floor, in metres.
        joint_count: How many joints the arm has.
    """

    def __init__(self, scene: Scene) -> None:
        self.base, self.surface_z = scene.base, scene.surface_z
        self.joint_count = len(scene.arm.qpos)
        self._scene, self._data = scene, mujoco.MjData(scene.model)
        self._renderer = Renderer(scene.model)

    @functools.cached_property
    def model(self) -> ArmModel:
        """The arm's kinematics and collision shapes."""
        return read_arm_model(self._scene)

    def hand_position(self, joints: Floats) -> Floats:
        """Return the point between the fingertips at some joint positions. Shape (3,)."""
        self._pose(joints, np.zeros(2))
        return np.array(self._data.site_xpos[self._scene.arm.site])

    def depth(self, joints: Floats, fingers: Floats, camera: str, size: int) -> Floats:
        """Return a camera's depth image of the robot alone, with NaN in every other pixel."""
        from scipy import ndimage  # It would slow down every session's start.

        scene = self._scene
        self._pose(joints, fingers)
        root = scene.model.body_rootid[scene.gripper.body]
        depth = self._renderer.depth_of(root, self._data, scene.cameras[camera], size)
        # The server samples its pixels a little differently, so the outline grows by one.
        nearest = ndimage.minimum_filter(np.nan_to_num(depth, nan=np.inf), 3)
        return np.where(np.isfinite(nearest), nearest, np.nan)

    def close(self) -> None:
        """Free the GL context, if one was made."""
        self._renderer.close()

    def _pose(self, joints: Floats, fingers: Floats) -> None:
        model, arm, data = self._scene.model, self._scene.arm, self._data
        data.qpos[arm.qpos], data.qpos[arm.finger_qpos] = joints, fingers
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
