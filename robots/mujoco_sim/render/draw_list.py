"""`DrawList`: the geoms that MuJoCo is about to draw, as an array that can be filtered."""

import ctypes
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.disk_cache import content_hash
from rpent_nb.robots.mujoco_sim.c_structs import fields_of, struct_type

DrawnGeoms = NDArray[Any]
"""Records with the fields of `mjvGeom`, in the order in which they are drawn."""

# The fields that `mjv_updateScene` leaves as they were, and that nothing drawn depends on.
_STALE_FIELDS = ("label", "camdist", "transparent")
_OPAQUE = 0.995  # MuJoCo blends a geom whose alpha is less.


class DrawList:
    """An `MjvScene` with room for three times a model's geoms, which `face_culling` may need.

    Attributes:
        scene: What MuJoCo fills and draws.
        struct: The same, as a C struct.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        capacity = 3 * model.ngeom + model.nsite + 100
        self.scene = mujoco.MjvScene(model, maxgeom=capacity)
        scene_type = struct_type("mjvScene")
        self.struct = scene_type.from_address(
            self.scene.flags.ctypes.data - scene_type.flags.offset
        )
        geom_type = struct_type("mjvGeom")
        memory = (ctypes.c_char * (capacity * ctypes.sizeof(geom_type))).from_address(
            self.struct.geoms
        )
        self._all_geoms = np.frombuffer(memory, np.dtype(geom_type))

    @property
    def geoms(self) -> DrawnGeoms:
        """A view of the geoms that will be drawn. Assign to it to draw others."""
        return self._all_geoms[: self.struct.ngeom]

    @geoms.setter
    def geoms(self, geoms: DrawnGeoms) -> None:
        self.struct.ngeom = len(geoms)
        self._all_geoms[: len(geoms)] = geoms

    def is_blended(self) -> NDArray[np.bool_]:
        """Return which geoms MuJoCo blends over the rest: translucent ones, and planes' backs."""
        geoms = self.geoms
        eye = np.mean([camera.pos for camera in self.scene.camera], axis=0)
        is_back = ((eye - geoms["pos"]) * geoms["mat"][:, 2::3]).sum(axis=1) < 0
        is_plane = geoms["type"] == mujoco.mjtGeom.mjGEOM_PLANE.value
        return np.asarray((geoms["rgba"][:, 3].astype(np.float64) < _OPAQUE) | (is_plane & is_back))

    def digest(self) -> str:
        """Return a hash of the geoms, the camera and the lights."""
        geoms, scene = self.geoms, self.scene
        names = (name for name in fields_of("mjvGeom") if name not in _STALE_FIELDS)
        fields = (geoms[name].tobytes() for name in names)
        lights = (bytes(light) for light in self.struct.lights[: scene.nlight])
        return content_hash(*fields, bytes(self.struct.camera), *lights)


def is_mesh(geoms: DrawnGeoms) -> NDArray[np.bool_]:
    """Return which geoms are drawn as meshes. Half of their `dataid` is the mesh's id."""
    kinds = geoms["type"]
    return np.asarray(
        (kinds == mujoco.mjtGeom.mjGEOM_MESH.value) | (kinds == mujoco.mjtGeom.mjGEOM_SDF.value)
    )
