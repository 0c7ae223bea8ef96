"""Where a seed puts the fixtures (cabinets, stoves, racks).

LIBERO's initial states leave them out: they are drawn at reset, from the random stream that also
places the loose objects. Getting the same fixtures means making every one of those draws in turn.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb.errors import SimulatorError
from rpent_nb.robot import Floats

_TRIES_PER_OBJECT = 5000
_TRIES_PER_SCENE = 100


@dataclass(frozen=True)
class Item:
    """The rule that places one object."""

    fixture: int | None
    """The body to move, or None for a loose object, which the initial state overrides."""
    areas: Floats
    """Rectangles to choose among: shape (n, 2, 2), as area, axis, (low, high)."""
    origin: Floats
    radius: float
    bottom: float
    top: float
    keeps_clear: bool
    turns: tuple[tuple[float, float], ...]
    """The range of each angle that is drawn. A fixture has one, about z."""


@dataclass(frozen=True)
class Placement:
    """The rules for a whole scene, in LIBERO's order."""

    arm_joints: int
    posed_parts: int
    """How many drawers, doors and knobs get a random starting position."""
    items: tuple[Item, ...]

    @property
    def fixtures(self) -> list[int]:
        """The bodies that `sample` gives poses for."""
        return [item.fixture for item in self.items if item.fixture is not None]

    def sample(self, seed: int) -> Floats:
        """A row of position and quaternion per fixture, as on a new environment's first reset."""
        if not self.fixtures:
            return np.empty((0, 7))
        random = np.random.RandomState(seed)
        # LIBERO adds to its list of parts each time it builds the scene, and never clears it.
        # The first reset is the second build; a layout that does not fit costs another.
        for builds in range(2, _TRIES_PER_SCENE):
            random.randn(self.arm_joints)
            random.uniform(size=builds * self.posed_parts)
            if (poses := self._attempt(random)) is not None:
                return poses
        raise SimulatorError(f"The objects of this task can't all be placed with seed {seed}.")

    def _attempt(self, random: np.random.RandomState) -> Floats | None:
        placed: list[tuple[Floats, Item]] = []
        poses = []
        for item in self.items:
            position = _find_room(item, placed, random)
            if position is None:
                return None
            placed.append((position, item))
            angles = [random.uniform(*turn) for turn in item.turns]
            if item.fixture is not None:
                poses.append([*position, np.cos(angles[0] / 2), 0, 0, np.sin(angles[0] / 2)])
        return np.array(poses)


def _find_room(
    item: Item, placed: list[tuple[Floats, Item]], random: np.random.RandomState
) -> Floats | None:
    for _ in range(_TRIES_PER_OBJECT):
        x_range, y_range = item.areas[random.randint(len(item.areas))]
        position = item.origin + np.array([random.uniform(*x_range), random.uniform(*y_range), 0])
        if not item.keeps_clear or not any(
            np.linalg.norm((position - there)[:2]) <= other.radius + item.radius
            and position[2] - there[2] <= other.top - item.bottom
            for there, other in placed
        ):
            return position
    return None


def _turns(rotation: Any) -> tuple[tuple[float, float], ...]:
    if rotation is None:
        return ((0, 2 * math.pi),)
    if isinstance(rotation, dict):
        return tuple((min(turn), max(turn)) for turn in rotation.values())
    return ((min(rotation), max(rotation)),) if isinstance(rotation, tuple | list) else ()


def read_placement(env: Any) -> Placement:
    """Translate the samplers of a stock environment that has not been reset."""
    items = []
    for sampler in env.placement_initializer.samplers.values():
        (thing,) = sampler.mujoco_objects
        radius, bottom = float(thing.horizontal_radius), float(thing.bottom_offset[-1])
        margin = radius if sampler.ensure_object_boundary_in_range else 0.0
        x, y, z = sampler.reference_pos
        items.append(
            Item(
                fixture=env.obj_body_id[thing.name] if env.is_fixture(thing.name) else None,
                areas=np.add(np.stack([sampler.x_ranges, sampler.y_ranges], 1), [margin, -margin]),
                origin=np.array([x, y, sampler.z_offset + z - bottom]),
                radius=radius,
                bottom=bottom,
                top=float(thing.top_offset[-1]),
                keeps_clear=sampler.ensure_valid_placement,
                turns=_turns(sampler.rotation),
            )
        )
    arm_joints = len(env.robots[0].init_qpos)
    return Placement(arm_joints, len(env.object_property_initializers), tuple(items))
