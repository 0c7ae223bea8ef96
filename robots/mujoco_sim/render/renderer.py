"""`Renderer`: offscreen colour, depth and segmentation images of a MuJoCo model."""

import itertools
import weakref
from collections.abc import Callable
from typing import TypeVar

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit
from rpent_nb.env.interface import Quality
from rpent_nb.errors import SimulatorError
from rpent_nb.robots.mujoco_sim.render import fork_safety
from rpent_nb.robots.mujoco_sim.render.canvas import Canvas, DepthBuffer, Shot
from rpent_nb.robots.mujoco_sim.render.draw_list import DrawList, is_mesh
from rpent_nb.robots.mujoco_sim.render.projection import projections

T = TypeVar("T")

_FLAG = mujoco.mjtRndFlag
_COLLISION_GROUP = 0  # Geoms of this group are not drawn.
_LEAST_NEAR_PLANE_M = 1e-12  # MuJoCo fails below 1e-15, after rounding to single precision.

_unique_keys = itertools.count()


class Renderer:
    """Draws square images of one model, in the qualities `exact`, `fast` and `draft`.

    `exact` gives robosuite's pixels. Depth and segmentation always match `fast`. Each method takes
    `camera`, which is the id of a model's camera or an `Orbit` with a target, and `size`, the
    image's side in pixels.

    Args:
        model: The model to draw.
        canvas: That of another renderer, if `model` is a copy of its model. The copy then needs no
            textures of its own.

    Attributes:
        canvas: What it draws on.
        loading_s: The seconds for which it has waited for the canvas to load.

    Raises:
        SetupError: If this process was forked from one that had loaded a scene.
    """

    def __init__(self, model: mujoco.MjModel, canvas: Canvas | None = None) -> None:
        fork_safety.claim_gl()  # Now, and not at the first image, in the middle of a run.
        self.loading_s = 0.0
        self.canvas = canvas or Canvas(model)
        self.canvas.acquire()
        self._release = weakref.finalize(self, self.canvas.release, wait=False)
        self._release.atexit = False  # By then the GL driver may have shut down.
        self._model = model
        self._draw_list = DrawList(model)
        self._options = mujoco.MjvOption()
        self._options.geomgroup[_COLLISION_GROUP] = 0
        self._camera = mujoco.MjvCamera()

    def colour(
        self, data: mujoco.MjData, camera: int | Orbit, size: int, quality: Quality
    ) -> Image:
        """Return an upright RGB image, shape (size, size, 3)."""
        return self._drawn(self.canvas.colour, self._shot(data, camera, size, quality)).copy()

    def depth(self, data: mujoco.MjData, camera: int | Orbit, size: int) -> Floats:
        """Return metres along the optical axis, shape (size, size), with NaN where nothing is."""
        shot = self._shot(data, camera, size, "fast")
        return self._depth_in_metres(self._drawn(self.canvas.depth, shot))

    def depth_of(self, root: int, data: mujoco.MjData, camera: int | Orbit, size: int) -> Floats:
        """Return the depth image of only the kinematic tree whose root body is `root`."""
        shot = self._shot(data, camera, size, "fast", root)
        return self._depth_in_metres(self._drawn(self.canvas.depth, shot))

    def segmentation(
        self, data: mujoco.MjData, camera: int | Orbit, size: int
    ) -> tuple[NDArray[np.int32], Floats]:
        """Return a segmentation image and a depth image, both from one drawing.

        Returns:
            The id of the body at each pixel or -1, and the depth in metres. Each has shape (size,
            size).
        """
        shot = self._shot(data, camera, size, "fast")
        colours = self._drawn(self.canvas.ids, shot).astype(np.int32)
        ids = colours[..., 0] | colours[..., 1] << 8 | colours[..., 2] << 16
        body_of_id = np.full(self._draw_list.scene.maxgeom + 2, -1, np.int32)
        body_of_id[self._draw_list.geoms["segid"] + 1] = self._bodies()
        depth = self._depth_in_metres(self._drawn(self.canvas.depth, shot))
        return body_of_id.take(ids, mode="clip"), depth

    def close(self) -> None:
        """Let go of the model and of the canvas, which is freed if no other renderer has it."""
        self._model = None
        if self._release.detach():
            self.canvas.release()

    def _drawn(self, draw: Callable[[Shot], T], shot: Shot) -> T:
        before = self.canvas.loading_s
        try:
            return draw(shot)
        finally:
            self.loading_s += self.canvas.loading_s - before

    def _shot(
        self,
        data: mujoco.MjData,
        camera: int | Orbit,
        size: int,
        quality: Quality,
        only_root: int | None = None,
    ) -> Shot:
        """List the geoms that can change an image. `only_root` keeps one kinematic tree's."""
        model, draw_list, scene = self._model, self._draw_list, self._draw_list.scene
        self._require_near_plane()
        self._set_camera(camera)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, everything, scene)
        scene.flags[_FLAG.mjRND_SKYBOX] = quality != "draft"
        scene.flags[_FLAG.mjRND_SHADOW] = scene.flags[_FLAG.mjRND_REFLECTION] = quality == "exact"
        geoms = draw_list.geoms
        is_kept = geoms["rgba"][:, 3] > 0
        if only_root is not None:
            bodies = self._bodies()
            is_kept &= (bodies >= 0) & (model.body_rootid[bodies] == only_root)
        if views := projections(draw_list, size):
            meshes = np.flatnonzero(is_mesh(geoms))
            boxes = model.geom_aabb[geoms["objid"][meshes]]
            is_kept[meshes] &= np.any([view.may_show(geoms[meshes], boxes) for view in views], 0)
        draw_list.geoms = geoms[is_kept]
        # A draw list does not hold all that decides how a deformable body looks.
        content = next(_unique_keys) if model.nflex or model.nskin else draw_list.digest()
        return Shot(model, draw_list, size, quality, views, (content, size, quality))

    def _bodies(self) -> NDArray[np.int32]:
        """Return the body of each geom in the draw list, or -1 for a site or the like."""
        geoms = self._draw_list.geoms
        is_geom = geoms["objtype"] == mujoco.mjtObj.mjOBJ_GEOM.value
        bodies = np.full(len(geoms), -1, np.int32)
        bodies[is_geom] = self._model.geom_bodyid[geoms["objid"][is_geom]]
        return bodies

    def _depth_in_metres(self, buffer: DepthBuffer) -> Floats:
        near = self._model.vis.map.znear * self._model.stat.extent
        far = self._model.vis.map.zfar * self._model.stat.extent
        depth = near / (1 - buffer.astype(np.float64) * (1 - near / far))
        return np.where(buffer < 1, depth, np.nan)

    def _require_near_plane(self) -> None:
        """Refuse what would make `mjv_updateScene` fail: its Python binding lets MuJoCo exit."""
        znear, extent = self._model.vis.map.znear, self._model.stat.extent
        if not znear * extent >= _LEAST_NEAR_PLANE_M:
            raise SimulatorError(
                f"Can't render: model.vis.map.znear ({znear:g}) times model.stat.extent "
                f"({extent:g}) must be at least {_LEAST_NEAR_PLANE_M:g}."
            )

    def _set_camera(self, camera: int | Orbit) -> None:
        view = self._camera
        if isinstance(camera, Orbit):
            view.type = mujoco.mjtCamera.mjCAMERA_FREE
            view.lookat = camera.target
            view.azimuth, view.elevation = camera.azimuth, camera.elevation
            view.distance = camera.distance
        else:
            view.type = mujoco.mjtCamera.mjCAMERA_FIXED
            view.fixedcamid = camera
