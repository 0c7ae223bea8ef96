"""Ground-truth object poses in a MuJoCo snapshot, used for recording plans."""

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.scene import Scene

_COLLISION_GROUP = np.array([1, 0, 0, 0, 0, 0], np.uint8)
"""The `mj_ray` mask that selects geom group 0, the collision geoms."""
_MIN_JOINT_DISPLACEMENT = 0.02  # In metres for a slide joint, and in radians for a hinge.
_MAX_RAY_HITS = 50  # The most surfaces that a ray passes through in search of a support.


class GroundTruthScene:
    """The true poses of a scene's objects and their moving parts, in one snapshot.

    Methods take the name of an object or part, which is a key of `Scene.objects`.
    """

    def __init__(self, scene: Scene, state: Floats) -> None:
        self._objects = scene.objects
        self._model = scene.model
        self._data = mujoco.MjData(scene.model)
        self._data.qpos[:] = state[1 : 1 + scene.model.nq]
        mujoco.mj_kinematics(self._model, self._data)

    def owner(self, body: int) -> str | None:
        """Return the name of the smallest object or part that contains a body, or None."""
        names = (name for name, bodies in self._objects.items() if body in bodies)
        return min(names, key=lambda name: len(self._objects[name]), default=None)

    def parent(self, name: str) -> str | None:
        """Return the name of the object that a part belongs to, or None if it is not a part."""
        return self.owner(self._model.body_parentid[self._objects[name][0]])

    def is_displaced(self, name: str) -> bool:
        """Return whether a part's joint is away from zero, as an open drawer's is."""
        if self.parent(name) is None:
            return False
        joint = self._model.body_jntadr[self._objects[name][0]]
        return bool(abs(self._data.qpos[self._model.jnt_qposadr[joint]]) > _MIN_JOINT_DISPLACEMENT)

    def geoms(self, name: str) -> list[int]:
        """Return the ids of the geoms in an object's template, leaving out displaced parts."""
        owners = {body: self.owner(body) or name for body in self._objects[name]}
        bodies = [b for b, owner in owners.items() if owner == name or not self.is_displaced(owner)]
        return np.flatnonzero(np.isin(self._model.geom_bodyid, bodies)).tolist()

    def pose(self, name: str) -> tuple[Floats, Floats]:
        """Return an object's origin, shape (3,), and its axes as columns, shape (3, 3)."""
        body = self._objects[name][0]
        return self._data.xpos[body].copy(), self._data.xmat[body].reshape(3, 3).copy()

    def bounds(self, name: str) -> tuple[Floats, Floats]:
        """Return the lowest and highest corners of an object's axis-aligned bounding box."""
        centres, axes, half_sizes = self._boxes(name)
        extents = (abs(axes) @ half_sizes[..., None])[..., 0]
        return (centres - extents).min(axis=0), (centres + extents).max(axis=0)

    def distance(self, name: str, point: Floats) -> float:
        """Return the distance in metres from a point to the nearest of an object's geom boxes."""
        centres, axes, half_sizes = self._boxes(name)
        outside = abs(((point - centres)[:, None] @ axes)[:, 0]) - half_sizes
        return float(np.linalg.norm(outside.clip(0), axis=1).min())

    def support(self, name: str) -> str | None:
        """Return the object or part that is under an object's centre, or None for the table."""
        model = self._model
        hit = np.zeros(1, np.int32)
        down = np.array([0, 0, -1.0])
        point = np.mean(self.bounds(name), axis=0)
        for _ in range(_MAX_RAY_HITS):
            drop = mujoco.mj_ray(model, self._data, point, down, _COLLISION_GROUP, 1, -1, hit)
            if drop < 0:
                break
            if (owner := self.owner(model.geom_bodyid[hit[0]])) not in (None, name):
                return owner
            point = point + (drop + 0.001) * down
        return None

    def _boxes(self, name: str) -> tuple[Floats, Floats, Floats]:
        """Return the centres, axes and half sizes of the boxes around an object's own geoms."""
        model, data = self._model, self._data
        bodies = [body for body in self._objects[name] if self.owner(body) == name]
        own = np.isin(model.geom_bodyid, bodies)
        solid = own & (model.geom_group == 0)
        geoms = solid if solid.any() else own
        axes = data.geom_xmat[geoms].reshape(-1, 3, 3)
        boxes = model.geom_aabb[geoms]
        return data.geom_xpos[geoms] + (axes @ boxes[:, :3, None])[..., 0], axes, boxes[:, 3:]
