"""`RenderContext`: draws a model in one quality, and loads each mesh and texture when it shows."""

import contextlib
import copy
import functools
import time
from collections.abc import Callable, Collection, Sequence

import mujoco
import numpy as np

from rpent_nb._util.threads import map_on_cores
from rpent_nb.env.interface import Quality
from rpent_nb.robots.mujoco_sim.models import parts
from rpent_nb.robots.mujoco_sim.models.resizing import pointed_at, with_arrays
from rpent_nb.robots.mujoco_sim.render import gl_calls
from rpent_nb.robots.mujoco_sim.render.draw_list import (
    DrawList,
    DrawnGeoms,
    is_mesh,
)
from rpent_nb.robots.mujoco_sim.render.face_culling import FaceCuller
from rpent_nb.robots.mujoco_sim.render.level_of_detail import DetailLevels, DrawnMesh
from rpent_nb.robots.mujoco_sim.render.projection import Projection

_FLAG = mujoco.mjtRndFlag
_MESH_ARRAYS = ("vert", "texcoord", "normal", "face", "facetexcoord", "facenormal")
_MIN_CULLED_FACES = 300  # Culling a smaller mesh costs more than drawing it whole.


class RenderContext:
    """MuJoCo's render context for one quality. Use it only while its GL context is current.

    Args:
        model: The model. What MuJoCo reads once, such as the planes' sizes, is read now.
        levels: Its meshes and textures.
        quality: The quality.

    Attributes:
        context: MuJoCo's own context.
        loading_s: The seconds spent loading meshes and textures so far.
    """

    def __init__(self, model: mujoco.MjModel, levels: DetailLevels, quality: Quality) -> None:
        self.loading_s = 0.0
        self._levels, self._quality = levels, quality
        self._loads_lazily = parts.can_split(model)
        self._blank = blank = _without_assets(model) if self._loads_lazily else copy.copy(model)
        if quality != "exact":
            blank.vis.quality.offsamples = blank.vis.quality.shadowsize = 0
        blank.vis.global_.offwidth = blank.vis.global_.offheight = 1
        self.context = mujoco.MjrContext(blank, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)
        culls = self._loads_lazily and model.nmesh and gl_calls.is_software()
        self._culler = FaceCuller(self.context, blank.geom_aabb) if culls else None
        self._meshes: dict[int, DrawnMesh] = {}
        self._uploaded_meshes: set[int] = set()
        self._uploaded_textures: set[int] = set()

    def draw(self, draw_list: DrawList, size: int, views: Sequence[Projection] | None) -> None:
        """Draw into the offscreen buffer, which is made `size` pixels square.

        Args:
            draw_list: What to draw.
            size: The image's side.
            views: The draw list's `projections`.
        """
        context = self.context
        if (context.offWidth, context.offHeight) != (size, size):
            mujoco.mjr_resizeOffscreen(size, size, context)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        culled = {}
        if self._loads_lazily:
            culled = self._load(draw_list, may_cull=bool(views))
        with contextlib.ExitStack() as stack:
            if self._culler and views and culled:
                stack.enter_context(self._culler.culled(draw_list, culled, views))
            mujoco.mjr_render(mujoco.MjrRect(0, 0, size, size), draw_list.scene, context)

    def _load(self, draw_list: DrawList, *, may_cull: bool) -> dict[int, DrawnMesh]:
        """Load what a draw list shows. Return the meshes to cull, by their places in it."""
        began = time.monotonic()
        geoms = draw_list.geoms
        places = np.flatnonzero(is_mesh(geoms))
        mesh_at = dict(zip(places.tolist(), (geoms["dataid"][places] // 2).tolist(), strict=True))
        new_meshes = {*mesh_at.values()} - self._meshes.keys()
        new_textures = self._textures_of(geoms, draw_list.scene) - self._uploaded_textures
        if new_meshes or new_textures:
            self._prepare(new_meshes, new_textures)
        is_whole = draw_list.is_blended() | (not (may_cull and self._culler))
        culled = {}
        for place, mesh in mesh_at.items():
            if not is_whole[place] and len(self._meshes[mesh].faces) >= _MIN_CULLED_FACES:
                culled[place] = self._meshes[mesh]
            elif mesh not in self._uploaded_meshes:
                self._upload_mesh(mesh)
                new_meshes.add(mesh)
        if new_meshes or new_textures:
            self.loading_s += time.monotonic() - began
        return culled

    def _textures_of(self, geoms: DrawnGeoms, scene: mujoco.MjvScene) -> set[int]:
        if scene.flags[_FLAG.mjRND_SEGMENT]:
            return set()
        materials = geoms["matid"][geoms["matid"] >= 0]
        textures = {*self._blank.mat_texid[materials, mujoco.mjtTextureRole.mjTEXROLE_RGB].tolist()}
        if scene.flags[_FLAG.mjRND_SKYBOX]:
            is_sky = self._blank.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX.value
            textures.update(np.flatnonzero(is_sky).tolist())
        return textures - {-1}

    def _prepare(self, meshes: Collection[int], textures: Collection[int]) -> None:
        """Upload textures on this thread, which has the GL context, while others reduce meshes."""

        def upload_textures() -> None:
            for texture in textures:
                self._upload_texture(texture)

        def reduce(mesh: int) -> None:
            self._meshes[mesh] = self._levels.mesh(mesh, self._quality)

        largest_first = sorted(meshes, key=self._levels.face_count, reverse=True)
        jobs: list[Callable[[], None]] = [upload_textures]
        jobs += [functools.partial(reduce, mesh) for mesh in largest_first]
        map_on_cores(lambda job: job(), jobs)

    def _upload_texture(self, texture: int) -> None:
        blank, pixels = self._blank, self._levels.texture(texture, self._quality)
        for name, length in zip(("height", "width", "nchannel"), pixels.shape, strict=True):
            getattr(blank, f"tex_{name}")[texture] = length
        with pointed_at(blank, {"tex_data": pixels.ravel()}):
            mujoco.mjr_uploadTexture(blank, self.context, texture)
        is_flat = blank.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D.value
        if is_flat and self._quality != "exact":  # Blending takes a tenth of an image's time.
            gl_calls.use_nearest_mipmap(int(self.context.texture[texture]))
        self._uploaded_textures.add(texture)

    def _upload_mesh(self, mesh: int) -> None:
        blank, drawn = self._blank, self._meshes[mesh]
        blank.mesh_facenum[mesh] = len(drawn.faces)
        blank.mesh_texcoordadr[mesh] = 0 if len(drawn.texcoords) else -1
        arrays = {f"mesh_{name}": array for name, array in zip(_MESH_ARRAYS, drawn, strict=True)}
        with pointed_at(blank, arrays):
            mujoco.mjr_uploadMesh(blank, self.context, mesh)
        self._uploaded_meshes.add(mesh)


def _without_assets(model: mujoco.MjModel) -> mujoco.MjModel:
    """Return a copy of a model whose meshes are empty, and whose textures are one black pixel."""
    blank = with_arrays(parts.skeleton_of(model), {"tex_data": np.zeros(3, np.uint8)})
    blank.tex_type[:] = model.tex_type
    blank.tex_width[:] = blank.tex_height[:] = 1
    blank.tex_nchannel[:] = 3
    return blank
