"""Offscreen drawing in three qualities. Nothing is set up until somebody looks."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util import heap
from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit
from rpent_nb.env.interface import Quality
from rpent_nb.robots.mujoco_sim.render import gl_backend
from rpent_nb.robots.mujoco_sim.render.level_of_detail import reduced_detail

_FLAG = mujoco.mjtRndFlag
_COLLISION_GROUP, _HIDDEN_SITES = 0, 5
_MARGIN_M = 0.01  # Lightening moves vertices a little.


class Renderer:
    """Draws one model. `exact` gives robosuite's pixels; depth and masks always match `fast`.

    A camera is a fixed one's number, or an `Orbit` with a target. With `eager`, the two lighter
    qualities are set up at once.
    """

    def __init__(self, model: mujoco.MjModel, *, eager: bool = False) -> None:
        self.loading_s = 0.0
        self._model = model
        self._gl: Any = None
        self._contexts: dict[Quality, mujoco.MjrContext] = {}
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite + 100)
        self._options = mujoco.MjvOption()
        self._options.geomgroup[_COLLISION_GROUP] = 0
        self._camera = mujoco.MjvCamera()
        if eager:
            self._load("fast")
            self._load("draft")

    def colour(
        self, data: mujoco.MjData, camera: int | Orbit, size: int, quality: Quality
    ) -> Image:
        """An upright RGB image."""
        return self._draw(data, camera, size, quality, ids=False)[0]

    def depth(self, data: mujoco.MjData, camera: int | Orbit, size: int) -> Floats:
        """Metres along the optical axis; NaN where nothing is seen."""
        return self._metres(self._draw(data, camera, size, "fast", ids=True)[1])

    def depth_of(self, root: int, data: mujoco.MjData, camera: int | Orbit, size: int) -> Floats:
        """The same, if there were nothing but one tree of bodies."""
        model = self._model
        others = np.flatnonzero(model.body_rootid[model.geom_bodyid] != root)
        with self._without(others, np.arange(model.nsite)):
            return self.depth(data, camera, size)

    def bodies(
        self, data: mujoco.MjData, camera: int | Orbit, size: int
    ) -> tuple[NDArray[np.int32], Floats]:
        """The body that each pixel shows, or -1; and the depth, which comes of the same drawing."""
        picture, buffer = self._draw(data, camera, size, "fast", ids=True)
        colours = picture.astype(np.int32)
        table = np.full(self._scene.ngeom + 2, -1, np.int32)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM:
                table[geom.segid + 1] = self._model.geom_bodyid[geom.objid]
        ids = colours[..., 0] | colours[..., 1] << 8 | colours[..., 2] << 16
        return table.take(ids, mode="clip"), self._metres(buffer)

    def close(self) -> None:
        """Free the buffers and the GL context."""
        if self._gl is not None:
            self._gl.make_current()
            while self._contexts:
                self._contexts.popitem()[1].free()
            self._gl.free()
            self._gl = None

    def _metres(self, buffer: NDArray[np.float32]) -> Floats:
        near = self._model.vis.map.znear * self._model.stat.extent
        far = self._model.vis.map.zfar * self._model.stat.extent
        depth = near / (1 - buffer.astype(np.float64) * (1 - near / far))
        return np.where(buffer < 1, depth, np.nan)

    def _load(self, quality: Quality) -> mujoco.MjrContext:
        began = time.monotonic()
        if self._gl is None:
            self._gl = gl_backend.make_context()
        self._gl.make_current()
        if quality not in self._contexts:
            # A context keeps its own copy of meshes and textures, so the model can go back.
            with reduced_detail(self._model, quality):
                font = mujoco.mjtFontScale.mjFONTSCALE_50
                self._contexts[quality] = mujoco.MjrContext(self._model, font)
            if quality != "exact":
                self._sample_one_level(self._contexts[quality])
            heap.malloc_trim()
            self.loading_s += time.monotonic() - began
        return self._contexts[quality]

    def _sample_one_level(self, context: mujoco.MjrContext) -> None:
        """Blending two sizes of each texture takes a tenth of a picture's time."""
        for texture in np.flatnonzero(self._model.tex_type == mujoco.mjtTexture.mjTEXTURE_2D):
            gl_backend.use_nearest_mipmap(int(context.texture[texture]))

    def _context(self, quality: Quality, size: int) -> mujoco.MjrContext:
        context = self._load(quality)
        if (context.offWidth, context.offHeight) != (size, size):
            mujoco.mjr_resizeOffscreen(size, size, context)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        return context

    def _aim(self, camera: int | Orbit) -> None:
        lens = self._camera
        if isinstance(camera, Orbit):
            lens.type, lens.lookat = mujoco.mjtCamera.mjCAMERA_FREE, camera.target
            lens.azimuth, lens.elevation = camera.azimuth, camera.elevation
            lens.distance = camera.distance
        else:
            lens.type, lens.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera

    def _unseen(
        self, data: mujoco.MjData, camera: int | Orbit, quality: Quality
    ) -> NDArray[np.intp]:
        """The meshes wholly outside a fixed camera's view. `exact` needs them, for reflections."""
        model = self._model
        if isinstance(camera, Orbit) or quality == "exact":
            return np.empty(0, np.intp)
        x, y, z = ((data.geom_xpos - data.cam_xpos[camera]) @ data.cam_xmat[camera].reshape(3, 3)).T
        half = np.radians(model.cam_fovy[camera]) / 2
        outside = np.maximum(abs(x), abs(y)) * np.cos(half) + z * np.sin(half)
        is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
        return np.flatnonzero(is_mesh & (outside > model.geom_rbound + _MARGIN_M))

    @contextlib.contextmanager
    def _without(self, geoms: NDArray[np.intp], sites: NDArray[np.intp]) -> Iterator[None]:
        model = self._model
        before = model.geom_group[geoms], model.site_group[sites]
        model.geom_group[geoms], model.site_group[sites] = _COLLISION_GROUP, _HIDDEN_SITES
        try:
            yield
        finally:
            model.geom_group[geoms], model.site_group[sites] = before

    def _draw(
        self, data: mujoco.MjData, camera: int | Orbit, size: int, quality: Quality, *, ids: bool
    ) -> tuple[Image, NDArray[np.float32]]:
        """Colours and the depth buffer. With `ids`, colours number the geoms; without, no depth."""
        context, scene = self._context(quality, size), self._scene
        self._aim(camera)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        clear = np.flatnonzero((self._model.site_rgba[:, 3] <= 0) & (quality != "exact"))
        with self._without(self._unseen(data, camera, quality), clear):
            mujoco.mjv_updateScene(
                self._model, data, self._options, None, self._camera, everything, scene
            )
        scene.flags[_FLAG.mjRND_SKYBOX] = quality != "draft"
        scene.flags[_FLAG.mjRND_SHADOW] = scene.flags[_FLAG.mjRND_REFLECTION] = quality == "exact"
        scene.flags[_FLAG.mjRND_SEGMENT] = scene.flags[_FLAG.mjRND_IDCOLOR] = ids
        viewport = mujoco.MjrRect(0, 0, size, size)
        mujoco.mjr_render(viewport, scene, context)
        colours, depth = np.empty((size, size, 3), np.uint8), np.empty((size, size), np.float32)
        mujoco.mjr_readPixels(colours, depth if ids else None, viewport, context)
        return colours[::-1].copy(), depth[::-1]
