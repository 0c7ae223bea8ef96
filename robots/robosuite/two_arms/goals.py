"""The goals of the suites for two arms, as conditions that can be tested in any recorded state.

robosuite itself judges each step. These say which part of its test holds, for a diagnosis.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rpent_nb.env.inspector import Clause
from rpent_nb.robots.mujoco_sim.goal_predicates import All, Condition, Not, Touching, Within
from rpent_nb.robots.robosuite.two_arms.suites import ARMS, SURFACE_Z_M
from rpent_nb.robots.robosuite_common.scene_extraction import geoms_of

if TYPE_CHECKING:
    import mujoco

_POT_LIFTED_M = 0.1  # How far above the table the bottom of an upright pot must be.

Goal = tuple[tuple[Clause, Condition], ...]
"""The clauses that must all hold, each with its test."""


@dataclass(frozen=True)
class HammerAbove:
    """True when robosuite's estimate of the hammer's height exceeds `height`, in metres.

    Attributes:
        body: The hammer's id. Its origin is the middle of the handle, and its head lies toward +z.
        reach: The metres from there to the far end of the head.
        height: The least height of the point that far along -z.
    """

    body: int
    reach: float
    height: float

    def holds(self, data: mujoco.MjData) -> bool:
        return bool(data.xpos[self.body, 2] - self.reach * data.xmat[self.body, 8] > self.height)


def read_goal(suite: str, env: Any) -> Goal:
    """Return the goal of a suite, from its robosuite environment."""
    return _lift_goal(env) if suite == "TwoArmLift" else _handover_goal(env)


def _lift_goal(env: Any) -> Goal:
    low = np.array([-math.inf, -math.inf, SURFACE_Z_M + _POT_LIFTED_M + env.pot.top_offset[2]])
    lifted = Within(env.pot_body_id, low, np.full(3, math.inf))
    return ((Clause("Up(pot)", "lift", ("pot",)), lifted),)


def _handover_goal(env: Any) -> Goal:
    hammer, (giver, taker) = env.hammer, env.robots
    lifted = HammerAbove(
        env.hammer_body_id,
        reach=hammer.handle_length / 2 + 2 * hammer.head_halfsize,
        height=SURFACE_Z_M + env.height_threshold + hammer.top_offset[2],
    )
    taken = _grasped(env, taker, hammer.handle_geoms)
    let_go = Not(_grasped(env, giver, hammer.contact_geoms))
    text = f"Holds({ARMS[1]} arm alone, the handle of hammer)"
    return (
        (Clause("Up(hammer)", "lift", ("hammer",)), lifted),
        (Clause(text, "hold", ("hammer",), arm=ARMS[1]), All((taken, let_go))),
    )


def _grasped(env: Any, robot: Any, geoms: list[str]) -> Condition:
    """Return the condition that both of a robot's pads touch some of these geoms."""
    pads = (robot.gripper.important_geoms[f"{side}_fingerpad"] for side in ("left", "right"))
    return All(tuple(Touching(geoms_of(env, pad), geoms_of(env, geoms)) for pad in pads))
