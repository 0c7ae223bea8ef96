"""Goals as data over MuJoCo's ids, which a scene can be cached with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from rpent_nb._util.arrays import Floats

if TYPE_CHECKING:
    import mujoco


class Condition(Protocol):
    """One part of a goal."""

    def holds(self, data: mujoco.MjData) -> bool:
        """Judge the poses and contacts in `data`."""


@dataclass(frozen=True)
class All:
    """Every one of some conditions holds."""

    parts: tuple[Condition, ...]

    def holds(self, data: mujoco.MjData) -> bool:
        return all(part.holds(data) for part in self.parts)


@dataclass(frozen=True)
class Not:
    """A condition does not hold."""

    part: Condition

    def holds(self, data: mujoco.MjData) -> bool:
        return not self.part.holds(data)


@dataclass(frozen=True)
class Touching:
    """Two sets of geoms are in contact."""

    these: frozenset[int]
    those: frozenset[int]

    def holds(self, data: mujoco.MjData) -> bool:
        return any(
            (a in self.these and b in self.those) or (b in self.these and a in self.those)
            for a, b in data.contact.geom.tolist()
        )


@dataclass(frozen=True)
class Within:
    """A body is strictly between two corners, in the world frame."""

    body: int
    low: Floats
    high: Floats

    def holds(self, data: mujoco.MjData) -> bool:
        position = data.xpos[self.body]
        return bool(((self.low < position) & (position < self.high)).all())


@dataclass(frozen=True)
class Apart:
    """A body is further than some metres from a site."""

    body: int
    site: int
    distance: float

    def holds(self, data: mujoco.MjData) -> bool:
        gap = data.xpos[self.body] - data.site_xpos[self.site]
        return bool(np.linalg.norm(gap) > self.distance)


@dataclass(frozen=True)
class JointsBetween:
    """Every one of some joints, or any one, is strictly between two bounds."""

    qpos: tuple[int, ...]
    low: float
    high: float
    every: bool = True

    def holds(self, data: mujoco.MjData) -> bool:
        inside = (self.low < data.qpos[index] < self.high for index in self.qpos)
        return all(inside) if self.every else any(inside)


CONDITIONS = (All, Not, Touching, Within, Apart, JointsBetween)
