"""Look at any snapshot of a scene: pictures, depth, calibration and the hand."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit, PinholeCamera
from rpent_nb.env.interface import Edits, Quality
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.mujoco_sim.model_diff import ModelDiffTracker
from rpent_nb.robots.mujoco_sim.render.renderer import Renderer
from rpent_nb.robots.mujoco_sim.scene import Scene

PHYSICS = mujoco.mjtState.mjSTATE_INTEGRATION

_REACH = 0.5  # How far in front of the base a free camera looks.
_ABOVE = 0.15


class MujocoStateRenderer:
    """Implements `rpent_nb.robot.Observer`.

    A snapshot is MuJoCo's integration state (time and `qpos` first), the controller's memory, the
    fixtures' poses and the last gripper command.

    Args:
        scene: What is looked at.
        eager: Whether to get ready for drawing at once.
    """

    def __init__(self, scene: Scene, *, eager: bool = False) -> None:
        self.scene, self.model = scene, scene.model
        self._renderer = Renderer(self.model, eager=eager)
        self._scratch = mujoco.MjData(self.model)
        self._edits = ModelDiffTracker(self.model, scene.fixtures)
        self._physics = slice(mujoco.mj_stateSize(self.model, PHYSICS))
        self._fixtures = slice(-1 - 7 * len(scene.fixtures), -1)

    def hand_position(self, state: Floats) -> Floats:
        """Where the hand is in a snapshot."""
        return self._hand_in(state).position

    def gripper(self, state: Floats) -> tuple[float, float]:
        """The metres between the fingers in a snapshot, and their last command."""
        hand = self._hand_in(state)
        return hand.opening, hand.grip

    def camera(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> PinholeCamera:
        """A camera's calibration in a snapshot, for square images of `size` pixels."""
        lens = self._lens(camera)
        if isinstance(lens, Orbit):
            return lens.calibration(self.model.vis.global_.fovy, size)
        with self._posed(state, edits) as data:
            position, axes = data.cam_xpos[lens], data.cam_xmat[lens].reshape(3, 3)
            return PinholeCamera.from_mujoco(position, axes, self.model.cam_fovy[lens], size)

    def render(
        self, state: Floats, edits: Edits | None, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        """The colour image of a snapshot."""
        with self._posed(state, edits) as data:
            return self._renderer.colour(data, self._lens(camera), size, quality)

    def depth(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> Floats:
        """Metres along the optical axis for each pixel; NaN where nothing is seen."""
        with self._posed(state, edits) as data:
            return self._renderer.depth(data, self._lens(camera), size)

    def own_depth(self, state: Floats, camera: str, size: int) -> Floats:
        """The depth of the robot alone, which follows from its joints and its links' shapes."""
        with self._posed(state) as data:
            robot = self.model.body_rootid[self.scene.gripper.body]
            return self._renderer.depth_of(robot, data, self._lens(camera), size)

    def bodies(self, state: Floats, camera: str, size: int) -> tuple[NDArray[np.int32], Floats]:
        """The body that each pixel shows, or -1, and its depth. The bodies are ground truth."""
        with self._posed(state) as data:
            return self._renderer.bodies(data, self._lens(camera), size)

    def close(self) -> None:
        """Free the GL context."""
        self._renderer.close()

    def _lens(self, camera: str | Orbit) -> int | Orbit:
        if not isinstance(camera, Orbit):
            return self.scene.cameras[camera]
        x, y, _ = self.scene.base
        return camera.around((x + _REACH, y, self.scene.surface_z + _ABOVE))

    def _hand_in(self, state: Floats) -> EndEffectorState:
        with self._posed(state) as data:
            return self._read_hand(data, float(state[-1]))

    def _read_hand(self, data: mujoco.MjData, grip: float) -> EndEffectorState:
        gripper = self.scene.gripper
        rotation = data.xmat[gripper.body].reshape(3, 3).copy()
        one, other = gripper.pads
        apart = abs((data.geom_xpos[one] - data.geom_xpos[other]) @ rotation[:, 1])
        return EndEffectorState(
            position=data.site_xpos[self.scene.arm.site].copy(),
            rotation=rotation,
            opening=max(float(apart) - gripper.shut, 0.0),
            grip=grip,
        )

    def _fixture_poses(self) -> Floats:
        bodies = self.scene.fixtures
        return np.concatenate([self.model.body_pos[bodies], self.model.body_quat[bodies]], axis=1)

    def _place_fixtures(self, poses: Floats) -> None:
        poses = poses.reshape(-1, 7)
        self.model.body_pos[self.scene.fixtures] = poses[:, :3]
        self.model.body_quat[self.scene.fixtures] = poses[:, 3:]

    @contextmanager
    def _posed(self, state: Floats, edits: Edits | None = None) -> Iterator[mujoco.MjData]:
        """Scratch data in the pose of a snapshot. What lives in the model is put back after."""
        model, data = self.model, self._scratch
        with nullcontext() if edits is None else self._edits.borrowed(edits):
            fixtures, colours = self._fixture_poses(), model.site_rgba.copy()
            try:
                self._place_fixtures(state[self._fixtures])
                mujoco.mj_setState(model, data, state[self._physics], PHYSICS)
                mujoco.mj_kinematics(model, data)
                mujoco.mj_comPos(model, data)
                mujoco.mj_camlight(model, data)
                for lamp in self.scene.lamps:
                    if data.qpos[lamp.qpos] > lamp.threshold:
                        model.site_rgba[lamp.site, 3] = lamp.alpha_on
                yield data
            finally:
                self._place_fixtures(fixtures)
                model.site_rgba[:] = colours
