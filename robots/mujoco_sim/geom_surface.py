"""Spread points over the surface with which a MuJoCo geom collides."""

import math

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats

_ROUND_VERTICES = 200  # The vertices of the polyhedron that stands for a round geom.
_GOLDEN = (math.sqrt(5) - 1) / 2
_PLASTIC = (
    0.7548776662466927  # Its powers spread points evenly in a square, as `_GOLDEN` on a line.
)


def sample_surface(model: mujoco.MjModel, geom: int, spacing: float) -> tuple[Floats, Floats]:
    """Return evenly spread points on a geom's convex hull, and the outward normal at each.

    Args:
        model: The model.
        geom: The id of a mesh, box, sphere, ellipsoid, capsule or cylinder.
        spacing: The approximate distance between points, in metres.

    Returns:
        Two arrays of shape (m, 3), in the geom's frame. They are the same on every call.
    """
    from scipy.spatial import ConvexHull  # It would slow down every session's start.

    hull = ConvexHull(_vertices(model, geom))
    corners = hull.points[hull.simplices]
    edges = corners[:, 1:] - corners[:, :1]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1).cumsum() / 2
    count = math.ceil(areas[-1] / spacing**2)
    order = np.arange(count) + 0.5
    faces = np.searchsorted(areas, order / count * areas[-1])
    weights = np.outer(order, [_PLASTIC, _PLASTIC**2]) % 1
    outside = weights.sum(axis=1) > 1
    weights[outside] = 1 - weights[outside]
    points = corners[faces, 0] + (weights[..., None] * edges[faces]).sum(axis=1)
    return points, hull.equations[faces, :3]


def _vertices(model: mujoco.MjModel, geom: int) -> Floats:
    """Return points whose convex hull is the geom, or nearly so if it is round."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    if kind == mujoco.mjtGeom.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        first = model.mesh_vertadr[mesh]
        return np.array(model.mesh_vert[first : first + model.mesh_vertnum[mesh]], np.float64)

    order = np.arange(_ROUND_VERTICES) + 0.5
    heights, bearings = 1 - 2 * order / _ROUND_VERTICES, 2 * math.pi * _GOLDEN * order
    circle = np.column_stack([np.cos(bearings), np.sin(bearings), np.zeros(_ROUND_VERTICES)])
    sphere = circle * np.sqrt(1 - heights**2)[:, None] + np.outer(heights, [0, 0, 1])
    ends = np.outer(np.sign(heights), [0, 0, size[1]])
    shapes: dict[int, Floats] = {
        mujoco.mjtGeom.mjGEOM_SPHERE.value: size[0] * sphere,
        mujoco.mjtGeom.mjGEOM_ELLIPSOID.value: size * sphere,
        mujoco.mjtGeom.mjGEOM_CAPSULE.value: size[0] * sphere + ends,
        mujoco.mjtGeom.mjGEOM_CYLINDER.value: size[0] * circle + ends,
    }
    return shapes.get(kind, size * np.sign(sphere))
