"""`Canvas`: a scene's one GL context, on a thread of its own. The scene's copies share it."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util import heap
from rpent_nb._util.arrays import Image
from rpent_nb._util.serial_executor import SerialExecutor
from rpent_nb._util.threads import forbid_waiting
from rpent_nb.env.interface import Quality
from rpent_nb.robots.mujoco_sim.render import fork_safety, gl_backend
from rpent_nb.robots.mujoco_sim.render.draw_list import DrawList
from rpent_nb.robots.mujoco_sim.render.level_of_detail import DetailLevels
from rpent_nb.robots.mujoco_sim.render.projection import Projection
from rpent_nb.robots.mujoco_sim.render.render_context import RenderContext

T = TypeVar("T")
DepthBuffer = NDArray[np.float32]
"""OpenGL's depth of each pixel, from 0 at the near plane to 1 at the far one."""

_FLAG = mujoco.mjtRndFlag
_KEPT_DRAWINGS = 6  # The colours, depth and ids of two cameras.
_SKY_DISTANCE = 0.25  # No pixel of MuJoCo's sky is nearer than this share of the far plane.


class Shot(NamedTuple):
    """One image to draw.

    Attributes:
        model: The copy of the model that the draw list was made from.
        draw_list: What it shows.
        size: Its side, in pixels.
        quality: Its quality.
        views: The draw list's `projections`.
        key: It is equal for two shots only if their images are.
    """

    model: mujoco.MjModel
    draw_list: DrawList
    size: int
    quality: Quality
    views: Sequence[Projection] | None
    key: Hashable


class Canvas:
    """Draws shots of one model, and remembers the latest `fast` ones, which many ask for.

    Any thread may use it, and waits while its shot is drawn. Images are upright, and may be
    read-only. OpenGL starts with the first shot, and is freed when the last user calls `release`.

    Args:
        model: The model, whose meshes and textures it keeps alive.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self._levels: DetailLevels | None = DetailLevels(model)
        self._lock = threading.RLock()
        self._users = 0
        self._executor: SerialExecutor | None = None
        self._starting_s = 0.0
        # Only the executor's thread uses the rest.
        self._gl: Any = None
        self._contexts: dict[Quality, RenderContext] = {}
        self._drawings: OrderedDict[Hashable, NDArray[Any]] = OrderedDict()
        self._in_buffer: Hashable = None  # The key of the colour image in the buffer of `fast`.

    @property
    def loading_s(self) -> float:
        """The seconds spent so far on starting OpenGL, and on loading meshes and textures."""
        return self._starting_s + sum(context.loading_s for context in [*self._contexts.values()])

    def colour(self, shot: Shot) -> Image:
        """Return the RGB image, shape (size, size, 3)."""
        if shot.quality != "fast":
            return self._run(lambda: self._draw_colour(shot))
        return self._remembered("colour", shot, self._draw_colour)

    def depth(self, shot: Shot) -> DepthBuffer:
        """Return the depth of a `fast` shot, from the drawing of its colours or ids if it can."""
        return self._remembered("depth", shot, self._draw_depth)

    def ids(self, shot: Shot) -> Image:
        """Return an image whose three bytes hold one more than the `segid` of each pixel's geom."""
        return self._remembered("ids", shot, self._draw_ids)

    def acquire(self) -> None:
        """Count one more user."""
        with self._lock:
            self._users += 1

    def release(self, *, wait: bool = True) -> None:
        """Count one user fewer. After the last, free OpenGL and let go of the model."""
        with self._lock:
            self._users -= 1
            if self._users:
                return
        if self._executor:
            self._executor.close(self._free, wait=wait)
        self._levels = None

    def _run(self, job: Callable[[], T]) -> T:
        fork_safety.claim_gl()
        with self._lock:
            if self._executor is None:
                self._executor = SerialExecutor("rpent-gl")
                self._executor.submit(forbid_waiting)
        return self._executor.call(job)

    def _remembered(self, kind: str, shot: Shot, draw: Callable[[Shot], Any]) -> Any:
        def job() -> NDArray[Any]:
            if (kind, shot.key) not in self._drawings:
                self._remember(kind, shot, draw(shot))
            self._drawings.move_to_end((kind, shot.key))
            return self._drawings[kind, shot.key]

        return self._run(job)

    def _remember(self, kind: str, shot: Shot, image: NDArray[Any]) -> None:
        if len(self._drawings) == _KEPT_DRAWINGS:
            self._drawings.popitem(last=False)
        image.flags.writeable = False
        self._drawings[kind, shot.key] = image

    def _draw_colour(self, shot: Shot) -> Image:
        self._draw(shot, ids=False)
        if shot.quality == "fast":
            self._in_buffer = shot.key
        return self._read_colours(shot)

    def _draw_ids(self, shot: Shot) -> Image:
        self._draw(shot, ids=True)
        self._remember("depth", shot, self._read_depth(shot))
        return self._read_colours(shot)

    def _draw_depth(self, shot: Shot) -> DepthBuffer:
        if self._in_buffer == shot.key and not _may_show_sky(depth := self._read_depth(shot), shot):
            # What MuJoCo blends leaves no depth in a colour image, so only that is drawn again.
            geoms, is_blended = shot.draw_list.geoms.copy(), shot.draw_list.is_blended()
            if not is_blended.any():
                return depth
            shot.draw_list.geoms = geoms[is_blended]
            self._draw(shot, ids=True)
            shot.draw_list.geoms = geoms
            return np.minimum(depth, self._read_depth(shot))
        self._draw(shot, ids=True)
        return self._read_depth(shot)

    def _draw(self, shot: Shot, *, ids: bool) -> None:
        flags = shot.draw_list.scene.flags
        flags[_FLAG.mjRND_SEGMENT] = flags[_FLAG.mjRND_IDCOLOR] = ids
        self._in_buffer = None
        self._context(shot).draw(shot.draw_list, shot.size, shot.views)

    def _read_colours(self, shot: Shot) -> Image:
        colours = np.empty((shot.size, shot.size, 3), np.uint8)
        viewport = mujoco.MjrRect(0, 0, shot.size, shot.size)
        mujoco.mjr_readPixels(colours, None, viewport, self._context(shot).context)
        return colours[::-1].copy()

    def _read_depth(self, shot: Shot) -> DepthBuffer:
        depth = np.empty((shot.size, shot.size), np.float32)
        viewport = mujoco.MjrRect(0, 0, shot.size, shot.size)
        mujoco.mjr_readPixels(None, depth, viewport, self._context(shot).context)
        return depth[::-1]

    def _context(self, shot: Shot) -> RenderContext:
        if shot.quality not in self._contexts:
            began = time.monotonic()
            if self._gl is None:
                self._gl = gl_backend.make_context()
                fork_safety.never_free_in_child(self._gl)
                self._gl.make_current()
            assert self._levels
            self._in_buffer = None
            self._contexts[shot.quality] = RenderContext(shot.model, self._levels, shot.quality)
            self._starting_s += time.monotonic() - began
        return self._contexts[shot.quality]

    def _free(self) -> None:
        self._starting_s = self.loading_s
        while self._contexts:
            self._contexts.popitem()[1].context.free()
        if self._gl is not None:
            self._gl.free()
        self._gl = None
        self._drawings.clear()
        heap.malloc_trim()


def _may_show_sky(depth: DepthBuffer, shot: Shot) -> bool:
    """Return whether a colour image's depth has pixels that could be the sky's, which has none."""
    camera = shot.draw_list.scene.camera[0]
    near, far = camera.frustum_near, camera.frustum_far
    nearest_sky = (1 - near / (_SKY_DISTANCE * far)) / (1 - near / far)
    return shot.views is None or depth.max() >= nearest_sky
