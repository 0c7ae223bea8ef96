"""What each environment asks for, and robosuite's test of success as data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb.robots.mujoco_sim.goal_predicates import (
    All,
    Apart,
    Condition,
    JointsBetween,
    Not,
    Touching,
    Within,
)

_LIFTED = 0.04
_LET_GO = math.atanh(0.4) / 10
"""robosuite wants `1 - tanh(10 * distance)` below 0.6."""


@dataclass(frozen=True)
class Suite:
    """An environment.

    Attributes:
        objects: The root body of each object and moving part, by the name that tools give it.
        goal: Reads the goal off the environment.
    """

    instruction: str
    surface_z: float
    objects: Mapping[str, str]
    goal: Callable[[Any], Condition]


def _lifted(env: Any, body: int) -> Condition:
    low = np.array([-math.inf, -math.inf, env.table_offset[2] + _LIFTED])
    return Within(body, low, np.full(3, math.inf))


def _left_in(env: Any, name: str, low: Any, high: Any) -> Condition:
    body, hand = env.obj_body_id[name], env.robots[0].eef_site_id
    return All((Within(body, np.array(low), np.array(high)), Apart(body, hand, _LET_GO)))


def _stack(env: Any) -> Condition:
    geoms = env.robots[0].gripper.important_geoms
    names = (geoms["left_fingerpad"], geoms["right_fingerpad"])
    left, right, red, green = (
        frozenset(map(env.sim.model.geom_name2id, group))
        for group in (*names, env.cubeA.contact_geoms, env.cubeB.contact_geoms)
    )
    held = All((Touching(left, red), Touching(right, red)))
    return All((_lifted(env, env.cubeA_body_id), Touching(red, green), Not(held)))


def _can(env: Any) -> Condition:
    return _left_in(env, "Can", env.bin2_pos, env.bin2_pos + [*np.divide(env.bin_size[:2], 2), 0.1])  # noqa: RUF005


def _square(env: Any) -> Condition:
    peg = env.sim.data.body_xpos[env.peg1_body_id][:2]
    return _left_in(
        env, "SquareNut", [*peg - 0.03, -math.inf], [*peg + 0.03, env.table_offset[2] + 0.05]
    )


SUITES = {
    "Lift": Suite(
        "lift the red cube",
        0.8,
        {"red_cube": "cube_main"},
        lambda env: _lifted(env, env.cube_body_id),
    ),
    "Stack": Suite(
        "put the red cube on the green cube, and let go",
        0.8,
        {"red_cube": "cubeA_main", "green_cube": "cubeB_main"},
        _stack,
    ),
    "PickPlaceCan": Suite(
        "put the can in the compartment that shows a pale can, and move the hand away",
        0.82,
        {"can": "Can_main", "source_bin": "bin1", "target_bin": "bin2"},
        _can,
    ),
    "NutAssemblySquare": Suite(
        "put the square nut over the square peg, down to the table, and move the hand away",
        0.82,
        {"square_nut": "SquareNut_main", "square_peg": "peg1", "round_peg": "peg2"},
        _square,
    ),
    "Door": Suite(
        "turn the handle and pull the door open",
        0.8,
        {"frame": "Door_main", "door": "Door_door", "handle": "Door_latch"},
        lambda env: JointsBetween((int(env.hinge_qpos_addr),), 0.3, math.inf),
    ),
}
