"""`KitchenView`: draws and measures any state of a kitchen, in this process."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit, PinholeCamera
from rpent_nb.env.interface import Edits, Quality
from rpent_nb.robots.mujoco_sim.render.canvas import Canvas
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.state_renderer import PHYSICS, MujocoStateRenderer
from rpent_nb.robots.robocasa.outline import MOUNT_SITE, KitchenOutline
from rpent_nb.robots.robocasa.server.state_format import EXTRAS, unpack

_ORBIT_AHEAD_M = 0.45  # The free camera's default target is this far in front of the base.


class KitchenView:
    """A `StateRenderer` and `TracksHand` on a copy of RoboCasa's model, with our own renderer.

    `server/state_format.py` describes a state.

    Attributes:
        scene: The model, with its arm, cameras and objects.
        outline: RoboCasa's description of it.
        renderer: What draws it. It takes the vectors that `as_snapshot` makes.
    """

    def __init__(self, scene: Scene, outline: KitchenOutline, canvas: Canvas | None = None) -> None:
        self.scene, self.outline = scene, outline
        self.renderer = MujocoStateRenderer(scene, canvas)
        self._scratch = mujoco.MjData(scene.model)
        self._blank = np.zeros(mujoco.mj_stateSize(scene.model, PHYSICS) + 1)
        mujoco.mj_getState(scene.model, self._scratch, self._blank[:-1], PHYSICS)
        self._time_and_qpos = slice(1 + scene.model.nq)

    @property
    def object_bodies(self) -> Mapping[str, Sequence[int]]:
        """The ids of each object's bodies, by the object's name. This is ground truth."""
        return self.scene.objects

    def as_snapshot(self, state: Floats) -> Floats:
        """Return a state's poses in the layout of `MujocoStateRenderer`."""
        snapshot = self._blank.copy()
        snapshot[self._time_and_qpos], snapshot[-1] = state[self._time_and_qpos], state[-1]
        return snapshot

    def posed(self, state: Floats) -> mujoco.MjData:
        """Return scratch data with a state's poses. The next call overwrites it."""
        self._scratch.qpos[:] = state[self._time_and_qpos][1:]
        mujoco.mj_kinematics(self.scene.model, self._scratch)
        return self._scratch

    def render(
        self, state: Floats, edits: Edits | None, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        snapshot, aimed = self.as_snapshot(state), self._aimed(state, camera)
        return self.renderer.render(snapshot, _model_edits(state), aimed, size, quality)

    def depth(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> Floats:
        snapshot, aimed = self.as_snapshot(state), self._aimed(state, camera)
        return self.renderer.depth(snapshot, aimed, size, _model_edits(state))

    def camera(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> PinholeCamera:
        return self.renderer.camera(self.as_snapshot(state), self._aimed(state, camera), size)

    def own_depth(self, state: Floats, camera: str, size: int) -> Floats:
        return self.renderer.own_depth(self.as_snapshot(state), camera, size)

    def segmentation(
        self, state: Floats, camera: str, size: int
    ) -> tuple[NDArray[np.int32], Floats]:
        return self.renderer.segmentation(self.as_snapshot(state), camera, size)

    def hand_position(self, state: Floats) -> Floats:
        return self.renderer.read_end_effector(self.posed(state), state[-1]).position

    def gripper(self, state: Floats) -> tuple[float, float]:
        hand = self.renderer.read_end_effector(self.posed(state), float(state[-1]))
        return hand.opening, hand.grip

    def render_copy(self) -> Callable[[], "KitchenView"]:
        scene = dataclasses.replace(self.scene, model=self.renderer.model_for_render_copy())
        return functools.partial(KitchenView, scene, self.outline, self.renderer.canvas)

    def close(self) -> None:
        """Free the GL context and the model. Only `close` may be called afterwards."""
        self.renderer.close()
        for name in ("scene", "_scratch"):
            vars(self).pop(name, None)

    def _aimed(self, state: Floats, camera: str | Orbit) -> str | Orbit:
        """Give a free camera its default target, which follows the base."""
        if not isinstance(camera, Orbit):
            return camera
        x, y, heading = base_pose_in(self.posed(state))
        x, y = x + _ORBIT_AHEAD_M * math.cos(heading), y + _ORBIT_AHEAD_M * math.sin(heading)
        return camera.around((x, y, self.scene.surface_z))


def base_pose_in(data: mujoco.MjData) -> Floats:
    """Return the x, y and heading of the arm's mount, in data whose poses have been computed."""
    mount = data.site(MOUNT_SITE)
    return np.array([*mount.xpos[:2], math.atan2(mount.xmat[3], mount.xmat[0])])


def _model_edits(state: Floats) -> Edits:
    """Return what RoboCasa had written to its model in a state, such as a flame's opacity."""
    return {f"model.{name}{index}": value for name, index, value in unpack(state[EXTRAS])["model"]}
