"""Have MuJoCo draw only those faces of its meshes that can change a pixel. The image is the same.

MuJoCo draws a mesh whole, from a display list. But it draws a deformable body, a *flex*, from an
array of triangles that may change with every image. So each mesh is passed off as a flex that has
its visible faces. A flex has no pose, and moving its vertices here would round them differently.
So it goes between two empty meshes at the mesh's pose: the display list of the first keeps that
pose on OpenGL's matrix stack, and that of the second takes it off.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb._util.threads import map_on_cores
from rpent_nb.robots.mujoco_sim.c_structs import overridden
from rpent_nb.robots.mujoco_sim.render import gl_calls, visible_faces
from rpent_nb.robots.mujoco_sim.render.draw_list import DrawList, DrawnGeoms
from rpent_nb.robots.mujoco_sim.render.level_of_detail import DrawnMesh
from rpent_nb.robots.mujoco_sim.render.projection import Projection

_MANY_FACES = 100_000  # With fewer, further threads cost more than they save.
_CORNER_WIDTHS = (3, 3, 2)  # Of a position, a normal and a texture coordinate.


def load_compiled_code() -> None:
    """Have numba load or compile the culling now, and not during the first image."""
    points, rows = np.empty((0, 3), np.float32), np.empty((0, 3), np.int32)
    mesh = DrawnMesh.of(points, points, points, rows, rows, rows)
    table, marked = np.zeros((3, 4)), np.zeros(0, np.bool_)
    visible_faces.find(mesh, table, table[0], 0.0, 1.0, table, points, marked)
    visible_faces.gather(mesh, np.empty(0, np.intp), points, points, points)


class FaceCuller:
    """Culls faces for one render context. Make it and use it while its GL context is current.

    Args:
        context: The render context, with its offscreen buffer bound.
        boxes: The bounding box of each of the model's geoms, as `Projection.may_show` takes them.
    """

    def __init__(self, context: mujoco.MjrContext, boxes: Floats) -> None:
        self._boxes = boxes
        self._samples = gl_calls.sample_positions(context.offSamples)
        # Made after MuJoCo's own lists, so they can be reached as meshes with high ids.
        self._keep_pose = gl_calls.display_list("glPushMatrix") - context.baseMesh
        self._drop_pose = gl_calls.display_list("glPopMatrix") - context.baseMesh
        # Scratch space is kept, because fresh memory is slow to write to.
        self._pixels = np.empty((0, 3), np.float32)
        self._corners = [np.empty((0, width), np.float32) for width in _CORNER_WIDTHS]

    @contextlib.contextmanager
    def culled(
        self, draw_list: DrawList, meshes: Mapping[int, DrawnMesh], views: Sequence[Projection]
    ) -> Iterator[None]:
        """Replace some opaque meshes of a draw list by their visible faces, inside a `with` block.

        Args:
            draw_list: What is to be drawn.
            meshes: The meshes to replace, by their places in the list.
            views: Every way in which they reach the image.
        """
        geoms = draw_list.geoms.copy()
        places = np.array([*meshes], np.intp)
        faces = self._visible([*meshes.values()], geoms[places], views)
        counts = np.array([*map(len, faces)], np.int32)
        starts = np.cumsum(counts, dtype=np.int32) - counts
        if len(self._corners[0]) < 3 * counts.sum():
            self._corners = [np.empty((4 * counts.sum(), n), np.float32) for n in _CORNER_WIDTHS]
        corners = self._corners
        for mesh, visible, start in zip(meshes.values(), faces, starts.tolist(), strict=True):
            visible_faces.gather(mesh, visible, *(array[3 * start :] for array in corners))

        repeats = np.ones(len(geoms), np.intp)
        repeats[places] = 3 * (counts > 0)
        flexes = np.flatnonzero(counts)
        middles = np.cumsum(repeats)[places[flexes]] - 2
        replaced = np.repeat(geoms, repeats)
        replaced["type"][middles] = mujoco.mjtGeom.mjGEOM_FLEX.value
        replaced["objid"][middles] = flexes
        for sides, display_list in ((middles - 1, self._keep_pose), (middles + 1, self._drop_pose)):
            replaced["dataid"][sides], replaced["matid"][sides] = display_list, -1

        names = ("flexfaceadr", "flexfaceused", "flexface", "flexnormal", "flextexcoord")
        addresses = (array.ctypes.data for array in (starts, counts, *corners))
        flex_fields = {
            **dict(zip(names, addresses, strict=True)),
            "flexvertopt": 0,
            "flexedgeopt": 0,
        }
        draw_list.geoms = replaced
        try:
            with overridden(draw_list.struct, flex_fields):
                yield
        finally:
            draw_list.geoms = geoms

    def _visible(
        self, meshes: Sequence[DrawnMesh], geoms: DrawnGeoms, views: Sequence[Projection]
    ) -> list[NDArray[np.intp]]:
        """Return the indices of each mesh's faces that may show in any of the projections."""
        ends = np.cumsum([len(mesh.vertices) for mesh in meshes])
        if len(self._pixels) < ends[-1]:
            self._pixels = np.empty((ends[-1], 3), np.float32)
        pixels = np.split(self._pixels, ends)
        matrices = [view.of_geoms(geoms) for view in views]
        # With one projection, the draw list has only what it may show.
        boxes = self._boxes[geoms["objid"]]
        in_view = [view.may_show(geoms, boxes) for view in views] if len(views) > 1 else None

        def find(index: int) -> NDArray[np.intp]:
            marked = np.zeros(len(meshes[index].faces), np.bool_)
            for number, (_, window, near_m, winding) in enumerate(views):
                if in_view is None or in_view[number][index]:
                    limits = (matrices[number][index], window, near_m, winding)
                    visible_faces.find(meshes[index], *limits, self._samples, pixels[index], marked)
            return marked.nonzero()[0]

        if sum(len(mesh.faces) for mesh in meshes) < _MANY_FACES:
            return [*map(find, range(len(meshes)))]
        return map_on_cores(find, range(len(meshes)))
