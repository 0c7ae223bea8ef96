"""Conditions from which a task's goal is built.

They are plain dataclasses over MuJoCo's ids, so that a goal can be cached with its scene.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from rpent_nb._util.arrays import Floats

if TYPE_CHECKING:
    import mujoco


class Condition(Protocol):
    """A test of the simulator's state: a goal, or one part of a goal."""

    def holds(self, data: mujoco.MjData) -> bool:
        """Return whether the condition is true of the poses and contacts in `data`."""


@dataclass(frozen=True)
class All:
    """True when every condition in `parts` holds."""

    parts: tuple[Condition, ...]

    def holds(self, data: mujoco.MjData) -> bool:
        return all(part.holds(data) for part in self.parts)


@dataclass(frozen=True)
class Not:
    """True when the condition `part` does not hold."""

    part: Condition

    def holds(self, data: mujoco.MjData) -> bool:
        return not self.part.holds(data)


@dataclass(frozen=True)
class Touching:
    """True when a geom in `these` is in contact with a geom in `those`. Both hold geom ids."""

    these: frozenset[int]
    those: frozenset[int]

    def holds(self, data: mujoco.MjData) -> bool:
        return any(
            (a in self.these and b in self.those) or (b in self.these and a in self.those)
            for a, b in data.contact.geom.tolist()
        )


@dataclass(frozen=True)
class Within:
    """True when a body's origin is strictly inside an axis-aligned box.

    Attributes:
        body: The body's id.
        low: The box's minimum corner in the world frame, in metres. Shape (3,).
        high: Its maximum corner.
    """

    body: int
    low: Floats
    high: Floats

    def holds(self, data: mujoco.MjData) -> bool:
        position = data.xpos[self.body]
        return bool(((self.low < position) & (position < self.high)).all())


@dataclass(frozen=True)
class Apart:
    """True when a body's origin is more than `distance` metres from a site."""

    body: int
    site: int
    distance: float

    def holds(self, data: mujoco.MjData) -> bool:
        gap = data.xpos[self.body] - data.site_xpos[self.site]
        return bool(np.linalg.norm(gap) > self.distance)


@dataclass(frozen=True)
class JointsBetween:
    """True when joint positions are strictly between two bounds.

    Attributes:
        qpos: The joints' addresses in `data.qpos`.
        low: The lower bound, in metres or radians.
        high: The upper bound.
        every: Whether all the joints must be within the bounds. If false, one is enough.
    """

    qpos: tuple[int, ...]
    low: float
    high: float
    every: bool = True

    def holds(self, data: mujoco.MjData) -> bool:
        inside = (self.low < data.qpos[index] < self.high for index in self.qpos)
        return all(inside) if self.every else any(inside)


CONDITIONS = (All, Not, Touching, Within, Apart, JointsBetween)
"""Every condition class of this module, for the `classes` argument of `cached_scene`."""
