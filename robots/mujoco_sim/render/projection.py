"""Where the geoms of a draw list land in the image, directly and in a mirror."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.render.draw_list import DrawList, DrawnGeoms

_CORNERS = np.array([*itertools.product((-1.0, 1.0), repeat=3)])
_MARGIN_M = 0.01  # Added to a bounding box, because decimation moves vertices a little.
_BOX = mujoco.mjtGeom.mjGEOM_BOX.value
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE.value


class Projection(NamedTuple):
    """One way in which points reach the image.

    Attributes:
        matrix: Takes a world point (x, y, z, 1) to (column, row, 1) times its depth in metres. Rows
            count from the bottom. Shape (3, 4).
        window: The least and greatest column, then row, that it can change. Shape (4,).
        near_m: The depth of the near plane.
        winding: 1 if front faces run anticlockwise in the image, and -1 in a mirror.
    """

    matrix: Floats
    window: Floats
    near_m: float
    winding: float

    def of_geoms(self, geoms: DrawnGeoms) -> Floats:
        """Return `matrix` for points in each geom's own frame. Shape (geoms, 3, 4)."""
        poses = np.concatenate([geoms["mat"].reshape(-1, 3, 3), geoms["pos"][:, :, None]], axis=2)
        matrices = self.matrix[:, :3] @ poses
        matrices[:, :, 3] += self.matrix[:, 3]
        return matrices

    def may_show(self, geoms: DrawnGeoms, boxes: Floats) -> NDArray[np.bool_]:
        """Return whether each geom's box reaches into the window.

        Args:
            geoms: The geoms.
            boxes: The centre and the half sizes of each one's box, in its frame. Shape (geoms, 6).
        """
        x, y, depth = _project(
            self.of_geoms(geoms), boxes[:, None, :3] + (boxes[:, None, 3:] + _MARGIN_M) * _CORNERS
        )
        left, right, bottom, top = self.window
        sides = [
            x < left * depth,
            x > right * depth,
            y < bottom * depth,
            y > top * depth,
            depth < 0,
        ]
        return np.asarray(~np.all(sides, axis=2).any(axis=0))


def projections(draw_list: DrawList, size: int) -> list[Projection] | None:
    """Return every way in which a geom can change a square image of `size` pixels.

    Returns:
        None if that can't be told: with shadows, or an orthographic camera.
    """
    scene = draw_list.scene
    camera = mujoco.mjv_averageCamera(*scene.camera)
    lights = draw_list.struct.lights[: scene.nlight]
    has_shadows = scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] and any(
        light.castshadow for light in lights
    )
    if has_shadows or camera.orthographic:
        return None
    direct = _direct(camera, size)
    if scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION]:
        return [
            direct,
            *(_mirrored(direct, mirror) for mirror in _mirrors(draw_list)),
        ]
    return [direct]


def _direct(camera: mujoco.MjvGLCamera, size: int) -> Projection:
    forward, up = np.array([camera.forward, camera.up], np.float64)
    near, bottom, height = camera.frustum_near, camera.frustum_bottom, camera.frustum_top
    height -= bottom
    width = 2 * camera.frustum_width or height
    left = camera.frustum_center - width / 2
    right = forward[[1, 2, 0]] * up[[2, 0, 1]] - forward[[2, 0, 1]] * up[[1, 2, 0]]
    column = size * (near * right - left * forward) / width
    row = size * (near * up - bottom * forward) / height
    axes = np.array([column, row, forward])
    matrix = np.column_stack([axes, -axes @ camera.pos])
    return Projection(matrix, np.array([0.0, size, 0.0, size]), near, 1.0)


def _mirrors(draw_list: DrawList) -> DrawnGeoms:
    """Return the one geom that MuJoCo draws reflections in, or none."""
    geoms = draw_list.geoms
    is_flat = (geoms["type"] == _PLANE) | (geoms["type"] == _BOX)
    return geoms[is_flat & (geoms["reflectance"] > 0) & ~draw_list.is_blended()][:1]


def _mirrored(direct: Projection, mirror: DrawnGeoms) -> Projection:
    """Return the projection by way of a plane, or of a box's top."""
    normal = mirror["mat"][2::3].astype(np.float64)
    top = mirror["size"][2] if mirror["type"] == _BOX else 0.0
    reflection = np.eye(4)
    reflection[:3, :3] -= 2 * np.outer(normal, normal)
    reflection[:3, 3] = 2 * (mirror["pos"] @ normal + top) * normal
    corners = _CORNERS * [*mirror["size"][:2], 0] + [0, 0, top]
    x, y, depth = _project(direct.of_geoms(mirror[None]), corners[None])
    window = direct.window
    if mirror["size"][:2].all() and (depth > direct.near_m).all():  # A plane of size 0 is endless.
        x, y = x / depth, y / depth
        window = np.clip([x.min() - 1, x.max() + 1, y.min() - 1, y.max() + 1], 0, window[1])
    return Projection(direct.matrix @ reflection, window, direct.near_m, -1.0)


def _project(matrices: Floats, points: Floats) -> Floats:
    """Apply each geom's matrix to its points, shape (geoms, n, 3). Returns shape (3, geoms, n)."""
    return (matrices[:, :, :3] @ points.transpose(0, 2, 1) + matrices[:, :, 3:]).transpose(1, 0, 2)
