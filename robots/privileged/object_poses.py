"""Where objects truly are in a snapshot. This is ground truth, for writing plans."""

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.scene import Scene

_SOLID = np.array([1, 0, 0, 0, 0, 0], np.uint8)
"""The group of geoms that collide."""
_DISPLACED = 0.02
_MOST_HITS = 50


class GroundTruthScene:
    """The objects of a scene, and their moving parts, at one moment."""

    def __init__(self, scene: Scene, state: Floats) -> None:
        self._objects, self._model = scene.objects, scene.model
        self._data = mujoco.MjData(scene.model)
        self._data.qpos[:] = state[1 : 1 + scene.model.nq]
        mujoco.mj_kinematics(self._model, self._data)

    def owner(self, body: int) -> str | None:
        """The smallest object or part that a body belongs to."""
        names = (name for name, bodies in self._objects.items() if body in bodies)
        return min(names, key=lambda name: len(self._objects[name]), default=None)

    def whole(self, name: str) -> str | None:
        """The object that a part belongs to."""
        return self.owner(self._model.body_parentid[self._objects[name][0]])

    def is_displaced(self, name: str) -> bool:
        """Whether it is a part that is not shut or off."""
        if self.whole(name) is None:
            return False
        joint = self._model.body_jntadr[self._objects[name][0]]
        return bool(abs(self._data.qpos[self._model.jnt_qposadr[joint]]) > _DISPLACED)

    def geoms(self, name: str) -> list[int]:
        """Those that make its look: a displaced part is left out of its whole."""
        owners = {body: self.owner(body) or name for body in self._objects[name]}
        bodies = [b for b, owner in owners.items() if owner == name or not self.is_displaced(owner)]
        return np.flatnonzero(np.isin(self._model.geom_bodyid, bodies)).tolist()

    def pose(self, name: str) -> tuple[Floats, Floats]:
        """Its origin, and its axes as columns."""
        body = self._objects[name][0]
        return self._data.xpos[body].copy(), self._data.xmat[body].reshape(3, 3).copy()

    def bounds(self, name: str) -> tuple[Floats, Floats]:
        """The lowest and the highest corner of a box around it."""
        centres, axes, halves = self._boxes(name)
        reach = (abs(axes) @ halves[..., None])[..., 0]
        return (centres - reach).min(axis=0), (centres + reach).max(axis=0)

    def distance(self, name: str, point: Floats) -> float:
        """About how far a point is from it."""
        centres, axes, halves = self._boxes(name)
        outside = abs(((point - centres)[:, None] @ axes)[:, 0]) - halves
        return float(np.linalg.norm(outside.clip(0), axis=1).min())

    def support(self, name: str) -> str | None:
        """The object or part that is under its middle, or None for the table."""
        model, hit, down = self._model, np.zeros(1, np.int32), np.array([0, 0, -1.0])
        point = np.mean(self.bounds(name), axis=0)
        for _ in range(_MOST_HITS):
            drop = mujoco.mj_ray(model, self._data, point, down, _SOLID, 1, -1, hit)
            if drop < 0:
                break
            if (owner := self.owner(model.geom_bodyid[hit[0]])) not in (None, name):
                return owner
            point = point + (drop + 0.001) * down
        return None

    def _boxes(self, name: str) -> tuple[Floats, Floats, Floats]:
        model, data = self._model, self._data
        bodies = [body for body in self._objects[name] if self.owner(body) == name]
        own = np.isin(model.geom_bodyid, bodies)
        solid = own & (model.geom_group == 0)
        geoms = solid if solid.any() else own
        axes, boxes = data.geom_xmat[geoms].reshape(-1, 3, 3), model.geom_aabb[geoms]
        return data.geom_xpos[geoms] + (axes @ boxes[:, :3, None])[..., 0], axes, boxes[:, 3:]
