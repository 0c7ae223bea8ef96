"""Render any snapshot of a MuJoCo scene: colour, depth, calibration and the end effector."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit, PinholeCamera
from rpent_nb.env.interface import Edits, Quality
from rpent_nb.errors import SimulatorError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.mujoco_sim.model_diff import ModelDiffTracker
from rpent_nb.robots.mujoco_sim.models import parts
from rpent_nb.robots.mujoco_sim.models.resizing import with_arrays
from rpent_nb.robots.mujoco_sim.physics import failures
from rpent_nb.robots.mujoco_sim.render.canvas import Canvas
from rpent_nb.robots.mujoco_sim.render.renderer import Renderer
from rpent_nb.robots.mujoco_sim.scene import Scene

PHYSICS = mujoco.mjtState.mjSTATE_INTEGRATION

# The free camera's default target: in front of the arm's base, and above the surface.
_ORBIT_AHEAD_M = 0.5
_ORBIT_ABOVE_M = 0.15


def end_effector_of(scene: Scene, data: mujoco.MjData, grip: float) -> EndEffectorState:
    """Return the state of a scene's end effector in some posed data, given its last command."""
    gripper = scene.gripper
    rotation = data.xmat[gripper.body].reshape(3, 3).copy()
    pad, other_pad = gripper.pads
    gap = abs((data.geom_xpos[pad] - data.geom_xpos[other_pad]) @ rotation[:, 1])
    return EndEffectorState(
        position=data.site_xpos[scene.arm.site].copy(),
        rotation=rotation,
        opening=max(float(gap) - gripper.shut, 0.0),
        grip=grip,
    )


class MujocoStateRenderer:
    """Renders and measures snapshots of one scene, without touching the live state.

    A snapshot holds MuJoCo's integration state (time and `qpos` first), the controller's state, the
    fixtures' poses and the last gripper command, in that order.

    Args:
        scene: The scene that the snapshots belong to.
        canvas: For a render copy, the original's `canvas`.
    """

    # The attributes that keep the model alive.
    _SCENE_HOLDERS: tuple[str, ...] = ("scene", "model", "_scratch")

    def __init__(self, scene: Scene, canvas: Canvas | None = None) -> None:
        self.scene = scene
        self.model = scene.model
        self._renderer = Renderer(self.model, canvas)
        self._copying_s = 0.0
        self._scratch = mujoco.MjData(self.model)
        self._edits = ModelDiffTracker(self.model, scene.fixtures)
        self._physics = slice(mujoco.mj_stateSize(self.model, PHYSICS))
        self._fixtures = slice(-1 - 7 * len(scene.fixtures), -1)

    @property
    def loading_s(self) -> float:
        """The seconds spent setting up the renderer, and copying the model for a render copy."""
        return self._renderer.loading_s + self._copying_s

    @property
    def canvas(self) -> Canvas:
        """What it draws on. A render copy draws on the same, so the two share OpenGL's memory."""
        return self._renderer.canvas

    def model_for_render_copy(self) -> mujoco.MjModel:
        """Return a copy of the model as it was built, less the textures, which `canvas` has."""
        began = time.monotonic()
        with self._edits.borrowed({}):
            if parts.can_split(self.model):
                model = with_arrays(self.model, {"tex_data": np.empty(0, np.uint8)})
            else:
                model = copy.copy(self.model)
        self._copying_s += time.monotonic() - began
        return model

    def hand_position(self, state: Floats) -> Floats:
        """Return the point between the fingertips in a snapshot, in world metres. Shape (3,)."""
        return self._end_effector_in(state).position

    def gripper(self, state: Floats) -> tuple[float, float]:
        """Return the gripper's opening in a snapshot, in metres, and its last command."""
        end_effector = self._end_effector_in(state)
        return end_effector.opening, end_effector.grip

    def camera(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> PinholeCamera:
        """Return a camera's calibration in a snapshot, for square images of `size` pixels."""
        resolved = self._resolve_camera(camera)
        if isinstance(resolved, Orbit):
            return resolved.calibration(self.model.vis.global_.fovy, size)
        with self._posed(state, edits) as data:
            position, axes = data.cam_xpos[resolved], data.cam_xmat[resolved].reshape(3, 3)
            return PinholeCamera.from_mujoco(position, axes, self.model.cam_fovy[resolved], size)

    def render(
        self, state: Floats, edits: Edits | None, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        """Return the RGB image of a snapshot, shape (size, size, 3)."""
        with self._posed(state, edits) as data:
            return self._renderer.colour(data, self._resolve_camera(camera), size, quality)

    def depth(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> Floats:
        """Return each pixel's depth along the optical axis in metres, or NaN for empty space."""
        with self._posed(state, edits) as data:
            return self._renderer.depth(data, self._resolve_camera(camera), size)

    def own_depth(self, state: Floats, camera: str, size: int) -> Floats:
        """Return the depth image of the robot alone, which follows from its joints and links."""
        with self._posed(state) as data:
            robot = self.model.body_rootid[self.scene.gripper.body]
            return self._renderer.depth_of(robot, data, self._resolve_camera(camera), size)

    def segmentation(
        self, state: Floats, camera: str, size: int
    ) -> tuple[NDArray[np.int32], Floats]:
        """Return the ground-truth id of the body that each pixel shows (or -1), and the depth."""
        with self._posed(state) as data:
            return self._renderer.segmentation(data, self._resolve_camera(camera), size)

    @contextmanager
    def contact_solver(
        self, first: Floats, edits: Edits
    ) -> Iterator[Callable[[Floats], mujoco.MjData]]:
        """Yield a function that returns the poses and contacts of a snapshot, in scratch data.

        It does far less for each snapshot than drawing does.

        Args:
            first: Any one of the snapshots.
            edits: The model's edits in all of them.
        """
        with self._posed(first, edits) as data:
            placed = first[self._fixtures]

            def solve(state: Floats) -> mujoco.MjData:
                nonlocal placed
                if state[self._fixtures].tobytes() != placed.tobytes():
                    self._place_fixtures(placed := state[self._fixtures])
                mujoco.mj_setState(self.model, data, state[self._physics], PHYSICS)
                mujoco.mj_kinematics(self.model, data)
                mujoco.mj_collision(self.model, data)
                return data

            yield solve

    def close(self) -> None:
        """Free the GL context and the scene. Only `close` may be called afterwards.

        The scene is let go of here, because this object may live on in the traceback of an error,
        which a notebook keeps.
        """
        self._renderer.close()
        self._edits.close()
        for name in self._SCENE_HOLDERS:
            vars(self).pop(name, None)

    def _resolve_camera(self, camera: str | Orbit) -> int | Orbit:
        """Return a named camera's MuJoCo id, or a free camera with its default target set."""
        if not isinstance(camera, Orbit):
            return self.scene.cameras[camera]
        x, y = self._workspace_centre()
        return camera.around((x, y, self.scene.surface_z + _ORBIT_ABOVE_M))

    def _workspace_centre(self) -> tuple[float, float]:
        """Return the x and y of the free camera's default target."""
        x, y, _ = self.scene.base
        return x + _ORBIT_AHEAD_M, y

    def _end_effector_in(self, state: Floats) -> EndEffectorState:
        with self._posed(state) as data:
            return self.read_end_effector(data, float(state[-1]))

    def read_end_effector(self, data: mujoco.MjData, grip: float) -> EndEffectorState:
        """Return the end effector's state in some posed data, given the last gripper command."""
        return end_effector_of(self.scene, data, grip)

    def _fixture_poses(self) -> Floats:
        bodies = self.scene.fixtures
        return np.concatenate([self.model.body_pos[bodies], self.model.body_quat[bodies]], axis=1)

    def _place_fixtures(self, poses: Floats) -> None:
        poses = poses.reshape(-1, 7)
        self.model.body_pos[self.scene.fixtures] = poses[:, :3]
        self.model.body_quat[self.scene.fixtures] = poses[:, 3:]

    @contextmanager
    def _posed(self, state: Floats, edits: Edits | None = None) -> Iterator[mujoco.MjData]:
        """Yield scratch data posed as in a snapshot, and undo the changes to the model after.

        Raises:
            SimulatorError: If MuJoCo fails, here or in the `with` block.
        """
        model = self.model
        data = self._scratch
        with nullcontext() if edits is None else self._edits.borrowed(edits):
            fixtures = self._fixture_poses()
            colours = model.site_rgba.copy()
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
            except mujoco.FatalError as error:
                mujoco.mj_resetData(model, data)  # The error left MuJoCo's stack in use.
                hint = failures.describe_edits(self._edits.read())
                raise SimulatorError(failures.describe_fatal_error(error) + hint) from None
            finally:
                self._place_fixtures(fixtures)
                model.site_rgba[:] = colours
