"""The supported robosuite environments, each with its instruction and its test of success."""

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

_LIFTED_M = 0.04
"""How far above the table a cube's centre must be to count as lifted."""
_RELEASED_M = math.atanh(0.4) / 10
"""How far the end effector must be from a placed object: `1 - tanh(10 * distance)` < 0.6."""


@dataclass(frozen=True)
class Suite:
    """The description of one robosuite environment.

    Attributes:
        instruction: What the robot is asked to do.
        surface_z: The height of the surface on which objects stand, in metres.
        objects: The name of each object's or moving part's root body, by the name that tools use.
        goal: Takes the reference environment, and returns its test of success as a condition.
    """

    instruction: str
    surface_z: float
    objects: Mapping[str, str]
    goal: Callable[[Any], Condition]


def _lifted(env: Any, body: int) -> Condition:
    low = np.array([-math.inf, -math.inf, env.table_offset[2] + _LIFTED_M])
    return Within(body, low, np.full(3, math.inf))


def _released_within(env: Any, name: str, low: Any, high: Any) -> Condition:
    """Return the condition that an object is inside a box, with the end effector away from it."""
    body = env.obj_body_id[name]
    end_effector = env.robots[0].eef_site_id
    return All(
        (Within(body, np.array(low), np.array(high)), Apart(body, end_effector, _RELEASED_M))
    )


def _stack_goal(env: Any) -> Condition:
    geoms = env.robots[0].gripper.important_geoms
    names = (geoms["left_fingerpad"], geoms["right_fingerpad"])
    left, right, red, green = (
        frozenset(map(env.sim.model.geom_name2id, group))
        for group in (*names, env.cubeA.contact_geoms, env.cubeB.contact_geoms)
    )
    held = All((Touching(left, red), Touching(right, red)))
    return All((_lifted(env, env.cubeA_body_id), Touching(red, green), Not(held)))


def _can_goal(env: Any) -> Condition:
    compartment_size = [*np.divide(env.bin_size[:2], 2), 0.1]
    return _released_within(env, "Can", env.bin2_pos, env.bin2_pos + compartment_size)


def _square_nut_goal(env: Any) -> Condition:
    peg = env.sim.data.body_xpos[env.peg1_body_id][:2]
    return _released_within(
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
        _stack_goal,
    ),
    "PickPlaceCan": Suite(
        "put the can in the compartment that shows a pale can, and move the hand away",
        0.82,
        {"can": "Can_main", "source_bin": "bin1", "target_bin": "bin2"},
        _can_goal,
    ),
    "NutAssemblySquare": Suite(
        "put the square nut over the square peg, down to the table, and move the hand away",
        0.82,
        {"square_nut": "SquareNut_main", "square_peg": "peg1", "round_peg": "peg2"},
        _square_nut_goal,
    ),
    "Door": Suite(
        "turn the handle and pull the door open",
        0.8,
        {"frame": "Door_main", "door": "Door_door", "handle": "Door_latch"},
        lambda env: JointsBetween((int(env.hinge_qpos_addr),), 0.3, math.inf),
    ),
}
