"""LIBERO's goal predicates, as conditions that can be cached with a scene.

They keep LIBERO's arithmetic even where it is odd (for example, a region's rotation is applied the
wrong way round), because a different verdict would make a different benchmark.
"""

import math
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.goal_predicates import All, Condition, JointsBetween, Touching
from rpent_nb.robots.robosuite_common.scene_extraction import geoms_of


@dataclass(frozen=True)
class OverBody:
    """True when a body's origin is above that of `support`, and within 3 cm of it horizontally."""

    body: int
    support: int

    def holds(self, data: mujoco.MjData) -> bool:
        offset = data.xpos[self.body] - data.xpos[self.support]
        return bool(offset[2] >= 0 and np.linalg.norm(offset[:2]) < 0.03)


@dataclass(frozen=True)
class OverRegion:
    """True when a body is up to 10 cm above a box site, whose half-sizes in metres are `size`."""

    body: int
    site: int
    size: Floats

    def holds(self, data: mujoco.MjData) -> bool:
        frame = data.site_xmat[self.site].reshape(3, 3)
        x, y, z = frame @ (data.xpos[self.body] - data.site_xpos[self.site])
        width, length, height = self.size
        return bool(height - 0.005 < z < height + 0.1 and abs(x) < width and abs(y) < length)


@dataclass(frozen=True)
class InRegion:
    """True when a body is inside a box site of half-sizes `size`, or up to 1 cm below it."""

    body: int
    site: int
    size: Floats

    def holds(self, data: mujoco.MjData) -> bool:
        half = np.abs(data.site_xmat[self.site].reshape(3, 3) @ self.size)
        low, high = data.site_xpos[self.site] - half, data.site_xpos[self.site] + half
        low[2] -= 0.01
        position = data.xpos[self.body]
        return bool(((low < position) & (position < high)).all())


@dataclass(frozen=True)
class Up:
    """True when a body is at least 1 m above the floor."""

    body: int

    def holds(self, data: mujoco.MjData) -> bool:
        return bool(data.xpos[self.body, 2] >= 1.0)


CONDITIONS = (OverBody, OverRegion, InRegion, Up)

# For each predicate: the object's method that tests one joint, and whether every joint must pass.
_JOINT_PREDICATES = {
    "open": ("is_open", False),
    "close": ("is_close", True),
    "turnon": ("turn_on", False),
    "turnoff": ("turn_off", True),
}


def joint_condition(env: Any, predicate: str, name: str) -> JointsBetween:
    """Return the condition for a predicate about joints, with LIBERO's threshold.

    Args:
        env: The reference environment.
        predicate: "open", "close", "turnon" or "turnoff".
        name: The object or region that the predicate is applied to.
    """
    method, every = _JOINT_PREDICATES[predicate]
    part = env.get_object(name)
    whole_object = env.get_object(part.parent_name) if name in env.object_sites_dict else part
    passes = getattr(whole_object, method)
    low, high = sorted(
        whole_object.object_properties["articulation"][f"default_{predicate}_ranges"]
    )
    # LIBERO tests one end of the range. Which end, and whether it is inclusive, varies by object.
    if passes(math.inf):
        high = math.inf
        if passes(low):
            low = math.nextafter(low, -math.inf)
    else:
        low = -math.inf
        if passes(high):
            high = math.nextafter(high, math.inf)
    qpos = tuple(int(env.sim.model.get_joint_qpos_addr(joint)) for joint in part.joints)
    return JointsBetween(qpos, low, high, every)


def _touching(env: Any, first: str, second: str) -> Touching:
    these, those = (geoms_of(env, env.get_object(name).contact_geoms) for name in (first, second))
    return Touching(these, those)


def _conditions(env: Any, predicate: str, *names: str) -> list[Condition]:
    """Translate one clause of a goal into conditions that must all hold."""
    if predicate in _JOINT_PREDICATES:
        return [joint_condition(env, predicate, *names)]
    body = env.obj_body_id[names[0]]
    if predicate == "up":
        return [Up(body)]
    name, place = names
    region = env.object_sites_dict.get(place)
    if region is None:
        return [OverBody(body, env.obj_body_id[place]), _touching(env, name, place)]
    site, size = env.sim.model.site_name2id(place), np.array(region.size, dtype=float)
    if predicate == "in":
        return [InRegion(body, site, size)]
    if env.get_object(region.parent_name) is None:
        return [OverRegion(body, site, size)]
    return [OverRegion(body, site, size), _touching(env, name, region.parent_name)]


def read_goal(env: Any) -> All:
    """Return a reference environment's goal as one condition."""
    goal = env.parsed_problem["goal_state"]
    return All(tuple(part for clause in goal for part in _conditions(env, *clause)))
